"""mmengine metrics. Each stores one result a sample, since gathering cuts the list to that."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from mmaction.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmsurg.errors import UserError
from mmsurg.evaluation.results import RESULTS_FILE, Results
from mmsurg.evaluation.tables import Table
from mmsurg.tasks import STATES


class SavingMetric(BaseMetric):
    """Saves its predictions in `out_dir`. A test fills that in, and `about`, if they are unset."""

    def __init__(self, *, out_dir: str | None = None, prefix: str | None = None) -> None:
        # "gpu" gathers through torch.distributed on any device; "cpu" needs a shared folder.
        super().__init__(collect_device="gpu", prefix=prefix)
        self.out_dir = out_dir
        self.about: dict[str, Any] = {}

    @property
    def folder(self) -> Path | None:
        return Path(self.out_dir).expanduser() if self.out_dir else None


def require_finite(predictions: np.ndarray) -> None:
    if not np.isfinite(predictions).all():
        raise UserError(
            "The model predicts NaN: its training diverged. Lower optim_wrapper.optimizer.lr."
        )


class ClipMetric(SavingMetric):
    """Reads `pred_score` and `gt_label`, and the task's settings from the dataset."""

    default_task: ClassVar[dict[str, Any]] = {}

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            place = (sample.get("video_id", ""), sample.get("time", 0), sample.get("horizon", 0))
            arrays = (sample[key].cpu().numpy() for key in ("gt_label", "pred_score"))
            self.results.append((*place, *arrays))

    def compute_metrics(self, results: list) -> dict[str, float]:
        task = {"name": self.default_prefix} | self.default_task | dict(self.dataset_meta or {})
        if task["name"] != self.default_prefix:
            raise UserError(f"{type(self).__name__} cannot score the task {task['name']}.")
        tested = Results(self.about | {"task": task}, *map(np.array, zip(*results, strict=True)))
        require_finite(tested.prediction)
        scores = {name: value for name, value in tested.plain_scores().items() if "/" not in name}
        if self.folder:
            save_and_show(tested, self.folder)
        return scores | self.extra_scores(tested, scores)

    def extra_scores(self, tested: Results, scores: dict[str, float]) -> dict[str, float]:
        return {}


def save_and_show(tested: Results, folder: Path) -> None:
    tested.save(folder / RESULTS_FILE)
    rows = {name: own.plain_scores() for name, own in (tested.blind() | {"Model": tested}).items()}
    table = Table.of_scores(describe(tested), tested.columns(), rows)
    print_log(f"{table.text()}\nSaved the predictions in {folder}", logger="current")


def describe(results: Results) -> str:
    task, count = results.task, len(np.unique(results.video))
    protocol = f", {task['protocol']} protocol" if "protocol" in task else ""
    return (
        f"{task['name']} on {count} {task.get('dataset', '')} video{'s' * (count != 1)}{protocol}"
    )


@METRICS.register_module()
class StateChangeMetric(ClipMetric):
    """See `state_change_scores`."""

    default_prefix = "state_change"
    default_task: ClassVar[dict[str, Any]] = {"states": list(STATES)}


@METRICS.register_module()
class RSDMetric(ClipMetric):
    """SFP-I: `MAE` in minutes and, under the published protocol, `MAE_unit` in the paper's unit."""

    default_prefix = "rsd"


@METRICS.register_module()
class TransitionMetric(ClipMetric):
    """SFP-II and III. `main` is wMAE or, under the published protocol, MAE."""

    default_prefix = "transition"

    def extra_scores(self, tested: Results, scores: dict[str, float]) -> dict[str, float]:
        return {"main": scores.get(tested.columns()[0], scores["MAE"])}


@METRICS.register_module()
class AnticipationMetric(ClipMetric):
    """SFP-IV and V: `mAP`, `F1` and `Acc` (mean recall), for each horizon and over them."""

    default_prefix = "anticipation"
    dataset_meta: Any

    def compute_metrics(self, results: list) -> dict[str, float]:
        # A stock recognizer's label is the index of a class, and a stock dataset names none.
        classes = np.arange(len(results[0][-1]))
        self.dataset_meta = {"outputs": classes.astype(str).tolist()} | dict(
            self.dataset_meta or {}
        )
        rows = [
            (*place, true if true.shape == found.shape else np.isin(classes, true), found)
            for *place, true, found in results
        ]
        return super().compute_metrics(rows)
