"""mmengine metrics. Each stores one result a sample, since gathering cuts the list to that."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmaction.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmsurg.errors import UserError
from mmsurg.evaluation.results import RESULTS_FILE, Results
from mmsurg.output_folder import OutputFolder
from mmsurg.reporting.tables import Table
from mmsurg.tasks.anticipation import AnticipationTask
from mmsurg.tasks.state_change import PRIORS
from mmsurg.tasks.tracks import is_labelled

# A test saves all of its files within this time.
_SAVING_SECONDS = 600


class SavingMetric(BaseMetric):
    """Saves its predictions in `out_dir`. A test fills that in, and `about`, if they are unset."""

    def __init__(self, *, out_dir: str | None = None, prefix: str | None = None) -> None:
        # "gpu" gathers through torch.distributed on any device; "cpu" needs a shared folder.
        super().__init__(collect_device="gpu", prefix=prefix)
        self.out_dir = out_dir
        self.about: dict[str, Any] = {}

    @property
    def folder(self) -> OutputFolder | None:
        if not self.out_dir:
            return None
        checkpoint = self.about.get("checkpoint", "")
        return OutputFolder(
            self.out_dir,
            "test",
            checkpoint=checkpoint,
            option="test_evaluator.out_dir",
            is_from_0_3=_is_from_0_3,
        )

    def file_names(self, video_ids: Iterable[str]) -> list[str]:
        """What a test of these videos saves in `out_dir`."""
        return [RESULTS_FILE]

    @property
    def task_settings(self) -> dict[str, Any]:
        return {key: value for key, value in (self.dataset_meta or {}).items() if key != "tracks"}


def _is_from_0_3(file: Path, source: str) -> bool:
    """Its results name no checkpoint. A label file has a prediction's name, but another date."""
    results = file.with_name(RESULTS_FILE)
    try:
        is_as_old = abs(file.stat().st_mtime - results.stat().st_mtime) < _SAVING_SECONDS
        return is_as_old and "checkpoint" not in Results.read(results).about
    except UserError, OSError:
        return False


def require_finite(predictions: np.ndarray) -> None:
    if not np.isfinite(predictions).all():
        raise UserError(
            "The model predicts NaN: its training diverged. Lower optim_wrapper.optimizer.lr."
        )


@METRICS.register_module(["TaskMetric", "RSDMetric", "TransitionMetric"])
class TaskMetric(SavingMetric):
    """The scores of the dataset's task, from `pred_score` and `gt_label`, under the task's name."""

    default_prefix = "task"

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            target, prediction = (sample[key].cpu().numpy() for key in ("gt_label", "pred_score"))
            if "seconds" in sample:
                kept = is_labelled(target)
                times, target, prediction = sample["seconds"][kept], target[kept], prediction[kept]
            else:
                times, target, prediction = [sample.get("time", 0)], target[None], prediction[None]
            video, horizon = sample.get("video_id", ""), sample.get("horizon", 0)
            place = np.full(len(times), video), times, np.full(len(times), horizon)
            self.results.append((sample.get("subset"), *place, target, prediction))

    def compute_metrics(self, results: list) -> dict[str, float]:
        # Validation videos that came along with the test videos are not scored.
        rows = zip(*(row for subset, *row in results if subset == results[0][0]), strict=True)
        tested = self.as_results(*map(np.concatenate, rows))
        require_finite(tested.prediction)
        if self.prefix == TaskMetric.default_prefix:
            self.prefix: str = tested.task.name
        if self.folder:
            save_and_show(tested, self.folder)
        return self.logged_scores(tested)

    def logged_scores(self, tested: Results) -> dict[str, float]:
        return {name: score for name, score in tested.plain_scores().items() if "/" not in name}

    def as_results(self, *columns: np.ndarray) -> Results:
        return Results(self.about | {"task": self.task_settings}, *columns)


@METRICS.register_module()
class StateChangeMetric(TaskMetric):
    """The state-change scores and, as `priors_mAP`, that of the training clips' class priors."""

    def logged_scores(self, tested: Results) -> dict[str, float]:
        scores = super().logged_scores(tested)
        if priors := tested.blind().get(PRIORS):
            scores = {"mAP": scores["mAP"], "priors_mAP": priors.plain_scores()["mAP"]} | scores
        return scores


@METRICS.register_module()
class AnticipationMetric(TaskMetric):
    """`mAP`, `F1` and `Acc` (mean recall). It also scores a stock dataset or recognizer."""

    def as_results(self, *columns: np.ndarray) -> Results:
        video, time, horizon, target, prediction = columns
        # A stock recognizer's label is the index of a class, and a stock dataset names none.
        classes = np.arange(prediction.shape[1])
        if target.shape != prediction.shape:
            target = target.reshape(-1, 1) == classes
        stock = {"name": AnticipationTask.name, "outputs": classes.astype(str).tolist()}
        about = self.about | {"task": stock | self.task_settings}
        return Results(about, video, time, horizon, target, prediction)


def save_and_show(tested: Results, folder: OutputFolder, name: str = RESULTS_FILE) -> None:
    with folder.writing(name) as file:
        tested.save(file)
    rows = {key: row.plain_scores() for key, row in (tested.blind() | {"Model": tested}).items()}
    table = Table.of_scores(tested.describe(), tested.task.score_columns(), rows)
    print_log(
        f"{table.text()}\nSaved the predictions in {(folder.path / name).parent}", logger="current"
    )
