"""A test's raw predictions, from which every score can be worked out again."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from mmsurg.errors import UserError
from mmsurg.files import atomic_path
from mmsurg.scores.resampling import Draws, Scores
from mmsurg.tasks import Task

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
    def task(self) -> Task:
        return Task.from_settings(self.about["task"])

    def describe(self) -> str:
        task, count = self.about["task"], len(np.unique(self.video))
        videos = f"{count} {task.get('dataset', '')} video{'' if count == 1 else 's'}"
        protocol = f", {task['protocol']} protocol" if "protocol" in task else ""
        return f"{task['name']} on {videos}{protocol}"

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
        """Only published scores count the validation videos that came along with the test's."""
        if "with_val" not in self.about:
            return self
        under = replace(
            self, about=self.about | {"task": self.about["task"] | {"protocol": protocol}}
        )
        return (
            under
            if under.task.is_published
            else under.of_videos({*self.video} - {*self.about["with_val"]})
        )

    def blind(self) -> dict[str, Self]:
        return {
            name: replace(self, prediction=self.task.predict_blind(name, fitted, self.time))
            for name, fitted in self.about.get("blind", {}).items()
        }

    def scores(self, draws: Draws | None = None) -> Scores:
        on = {"time": self.time, "horizon": self.horizon}
        return self.task.scores(self.prediction, self.target, draws or Draws.of(self.video), **on)

    def plain_scores(self) -> dict[str, float]:
        return {name: float(v) for name, (v,) in self.scores().items() if not np.isnan(v)}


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
