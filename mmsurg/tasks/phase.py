"""Phase recognition: one class for each second."""

from typing import Any

import numpy as np

from mmsurg.scores.phase import drawn_phase_scores
from mmsurg.scores.resampling import Draws, Scores
from mmsurg.scores.segments import runs
from mmsurg.tasks.base import CONSTANT, SequenceTask, register_task
from mmsurg.tasks.tracks import Tracks, at_seconds, require_single_label


@register_task
class PhaseTask(SequenceTask):
    """Works on any single-label track. Its targets also give HID-SSM's `progress`."""

    name, title = "phase", "Phase recognition"

    def targets(self, tracks: Tracks, seconds: np.ndarray) -> dict[str, np.ndarray]:
        progress = phase_progress(require_single_label(tracks[self.track], self.track))
        return super().targets(tracks, seconds) | {"progress": at_seconds(progress, seconds)}

    def fit_blind(self, times: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        return {CONSTANT: np.array(np.bincount(targets).argmax())}

    def scores(self, prediction: np.ndarray, target: np.ndarray, draws: Draws, **_: Any) -> Scores:
        dataset = self["dataset"] if self.is_published and self.track == "phase" else None
        return drawn_phase_scores(prediction, target, len(self.classes), dataset, draws)

    def score_columns(self) -> list[str]:
        return ["accuracy", "precision", "recall", "jaccard", "micro_f1", "macro_f1"]


def phase_progress(labels: np.ndarray) -> np.ndarray:
    """float32 [seconds]: 0 at a run's first second, 1 at its last, and -1 where unlabelled.

    A hole with the same phase on both sides does not end the run.
    """
    seconds = np.flatnonzero(labels >= 0)
    starts, ends = runs(labels[seconds])
    first, last = (np.repeat(seconds[edge], ends - starts) for edge in (starts, ends - 1))
    progress = np.full(len(labels), -1, np.float32)
    progress[seconds] = (seconds - first) / np.maximum(last - first, 1)
    return progress
