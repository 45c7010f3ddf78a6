"""A test's raw predictions, from which every score can be worked out again."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from typing_extensions import Self

from mmsurg.errors import UserError
from mmsurg.evaluation.blind import predict_blind
from mmsurg.evaluation.phase import drawn_phase_scores
from mmsurg.evaluation.resampling import Draws
from mmsurg.evaluation.sfpbench import Scores, anticipation_scores, rsd_scores, transition_scores
from mmsurg.evaluation.state_change import drawn_state_change_scores
from mmsurg.files import atomic_path

FORMAT_VERSION = 1
RESULTS_FILE = "results.npz"
_ROWS = ("video", "time", "horizon", "target", "prediction")


@dataclass(frozen=True)
class Results:
    """One row for each clip or second. docs/formats.md lists what `about` holds."""

    about: dict[str, Any]
    video: np.ndarray
    time: np.ndarray
    horizon: np.ndarray
    target: np.ndarray
    prediction: np.ndarray

    @property
    def task(self) -> dict[str, Any]:
        return self.about["task"]

    @property
    def is_published(self) -> bool:
        return self.task.get("protocol") == "published"

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        arrays = {name: getattr(self, name) for name in _ROWS}
        with atomic_path(path) as partial:
            np.savez_compressed(
                partial, about=json.dumps({"format": FORMAT_VERSION, **self.about}), **arrays
            )

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with np.load(path) as saved:
                about = json.loads(saved["about"].item())
                if about["format"] > FORMAT_VERSION:
                    raise UserError(f"{path} was saved in a newer format. Upgrade mmsurg.")
                return cls(about, *(saved[name] for name in _ROWS))
        except UserError:
            raise
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise UserError(f"{path}: not the results of a test. Run the test again.") from error

    def rows(self, chosen: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[chosen] for name in _ROWS})

    def of_videos(self, ids: Iterable[str]) -> Self:
        return self.rows(np.isin(self.video, list(ids)))

    def as_scored(self, protocol: str = "standard") -> Self:
        """Only the published phase scores count the validation videos that came along."""
        if self.task["name"] != "phase":
            return self
        own = replace(self, about=self.about | {"task": self.task | {"protocol": protocol}})
        return own if own.is_published else own.of_videos({*self.video} - {*self.about["with_val"]})

    def blind(self) -> dict[str, Self]:
        return {
            name: replace(self, prediction=predict_blind(name, fitted, self.time))
            for name, fitted in self.about.get("blind", {}).items()
        }

    def scores(self, draws: Draws | None = None) -> Scores:
        task, draws = self.task, draws or Draws.of(self.video)
        pair = self.prediction, self.target
        if task["name"] == "rsd":
            scores = rsd_scores(*pair, draws)
            return scores | (
                {"MAE_unit": scores["MAE"] / task["unit"]} if self.is_published else {}
            )
        if task["name"] == "transition":
            return transition_scores(*pair, task["horizons"], draws)
        if task["name"] == "anticipation":
            events = task["outputs"][:-1] if task.get("has_none") else task["outputs"]
            return anticipation_scores(*pair, self.horizon, events, draws)
        if task["name"] == "phase":
            dataset = task["dataset"] if self.is_published and task["track"] == "phase" else None
            return drawn_phase_scores(*pair, len(task["classes"]), dataset, draws)
        return drawn_state_change_scores(*pair, draws)

    def plain_scores(self) -> dict[str, float]:
        return {name: float(v) for name, (v,) in self.scores().items() if not np.isnan(v)}

    def columns(self) -> list[str]:
        """The scores that a table shows, the main one first."""
        name = self.task["name"]
        if name == "rsd":
            return ["MAE", *["MAE_unit"] * self.is_published]
        if name == "transition":
            main = "MAE" if self.is_published else "wMAE"
            others = [] if self.is_published else ["inMAE", "oMAE", "eMAE", "pMAE", "MAE"]
            return [main, *(f"{main}_{h:g}min" for h in self.task["horizons"]), *others]
        if name == "anticipation":
            return ["mAP", "F1", "Acc"]
        if name == "phase":
            return ["accuracy", "precision", "recall", "jaccard", "micro_f1", "macro_f1"]
        states = self.task["states"][:3]
        return ["mAP", *(f"AP_{s}" for s in states), "F1", *(f"F1_{s}" for s in states)]


def on_common_rows(runs: Sequence[Results]) -> list[Results]:
    """The runs cut down to the clips or seconds that all of them have, in one order."""
    ids = np.unique(np.concatenate([np.unique(run.video) for run in runs]))
    keys = [(np.searchsorted(ids, r.video) << 40) + (r.time << 16) + r.horizon for r in runs]
    common = reduce(np.intersect1d, keys, np.unique(keys[0]))
    if not common.size:
        raise UserError("No test video is common to all the runs. Test them on one split.")
    cut = [
        run.rows(np.intersect1d(own, common, return_indices=True)[1])
        for run, own in zip(runs, keys, strict=True)
    ]
    if not all(np.array_equal(run.target, cut[0].target) for run in cut):
        raise UserError("The runs were tested on different labels. Test them again on the same.")
    return cut
