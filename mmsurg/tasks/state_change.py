"""State-change prediction: SurgFUTR's Algorithm 2, and the task that it samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from mmaction.registry import TASK_UTILS
from numpy.typing import ArrayLike

from mmsurg.errors import UserError
from mmsurg.scores.resampling import Draws, Scores
from mmsurg.scores.state_change import SCORED_STATES, STATES, drawn_state_change_scores
from mmsurg.tasks.base import ClipTask, register_task
from mmsurg.tasks.clips import CLIP_SECONDS, Clips, Setting
from mmsurg.tasks.outputs import Decoded, Panel, Strips, Values, list_present
from mmsurg.tasks.tracks import Tracks, as_multi_label, holds, is_labelled

PRIORS = "Class priors"
# The best of several epochs can be this far above the priors by chance.
_CHANCE_GAIN = 1.1
# Indexed by [present now, present later].
_STATE_OF = np.array([[3, 2], [1, 0]])


@register_task
class StateChangeTask(ClipTask):
    """For each class, which of the four `STATES` the next clip brings: [classes, 4]."""

    name, title = "state_change", "State-change prediction"

    def head_settings(self) -> dict[str, Any]:
        return {"type": "StateChangeHead", "num_classes": len(self.classes)}

    def examples(self, targets: np.ndarray) -> np.ndarray:
        return targets != STATES.index("background")

    def fit_blind(self, times: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        return {PRIORS: np.eye(len(STATES))[targets].mean(0)}

    def scores(self, prediction: np.ndarray, target: np.ndarray, draws: Draws, **_: Any) -> Scores:
        return drawn_state_change_scores(prediction, target, draws)

    def score_columns(self) -> list[str]:
        precisions, f1s = ([f"{score}_{s}" for s in SCORED_STATES] for score in ("AP", "F1"))
        return ["mAP", *precisions, "F1", *f1s]

    def diagnose(self, validation: Mapping[str, float]) -> list[str]:
        score, priors = validation.get("mAP"), validation.get("priors_mAP")
        if score is None or priors is None or score > _CHANCE_GAIN * priors:
            return []
        return [
            f"The model does not clearly beat the class priors: its validation mAP is "
            f"{score:.1f}, and theirs is {priors:.1f}. Make sure that the labels fit the pictures "
            "(mmsurg check --preview). With few videos, keep a pretrained backbone frozen, as "
            "configs/surgfutr/*_custom.py do. Otherwise lower the backbone's learning rate, train "
            "for longer, or add videos."
        ]

    def output_columns(self, output: str) -> list[str]:
        return [f"p:{name}:{state}" for name in self.classes for state in STATES]

    def decode(self, values: Values) -> Decoded:
        return {}

    def captions(self, values: Values) -> list[Sequence[str]]:
        states, titles = values["probabilities"].argmax(-1), ("Goes on", "Stops", "Starts")
        return [list_present(t, states == state, self.classes) for state, t in enumerate(titles)]

    def panels(self, values: Values, truth: np.ndarray | None) -> list[Panel]:
        chances = values["probabilities"]
        return [
            Strips(f"Chance of {STATES[state]} in the next 4 s", chances[..., state], self.classes)
            for state in (2, 1, 0)
        ]


@TASK_UTILS.register_module()
@dataclass(frozen=True, kw_only=True)
class StateChangeSampler:
    """Chooses clips by SurgFUTR's Algorithm 2.

    Args:
        window: As in `state_change_times`, and so are `stride_present` and `stride_absent`.
        train_stride: In training only, add a clip every so many seconds. Algorithm 2 takes about
            one second in eight, which leaves most labels of a small dataset unused.
        train_repeats: In training only, how often an epoch shows each of Algorithm 2's clips, so
            that changes are not lost among the added ones.
    """

    window: int = 3
    stride_present: int = 10
    stride_absent: int = 100
    train_stride: int | None = None
    train_repeats: int = 1
    clip_seconds: ClassVar[int] = CLIP_SECONDS

    def __post_init__(self) -> None:
        if self.train_repeats < 1 or (self.train_stride is not None and self.train_stride < 1):
            raise UserError(
                "train_stride and train_repeats must be positive, not "
                f"{self.train_stride} and {self.train_repeats}."
            )

    def task(self, setting: Setting) -> dict[str, Any]:
        return {"name": StateChangeTask.name, "states": list(STATES)}

    def __call__(self, tracks: Tracks, has_frame: np.ndarray, setting: Setting) -> Clips:
        labels = as_multi_label(tracks[setting.track], len(setting.names))
        labels = np.where(has_frame[:, None], labels, -1)
        times = state_change_times(labels, self.window, self.stride_present, self.stride_absent)
        if setting.is_training:
            times = times.repeat(self.train_repeats)
        if setting.is_training and self.train_stride:
            whole = holds(is_labelled(labels)[:, None], -CLIP_SECONDS, CLIP_SECONDS)
            times = np.sort(np.r_[times, np.flatnonzero(whole)[:: self.train_stride]])
        return Clips(times, state_change_targets(labels, times), np.zeros_like(times))


def state_change_times(
    labels: ArrayLike, window: int = 3, stride_present: int = 10, stride_absent: int = 100
) -> np.ndarray:
    """The sorted seconds t at which a current clip [t-4, t) meets a future clip [t, t+4).

    Onsets are taken first, then discontinuities, then one steady moment in each block of
    `stride_present` seconds where a class is on, and of `stride_absent` where one is off. No two
    are within `window` of each other, and no window or clip touches an unlabelled second.
    """
    if min(window, stride_present, stride_absent) < 1:
        raise UserError(
            f"The window and strides must be positive, not {window, stride_present, stride_absent}."
        )
    track = as_multi_label(labels)
    length = len(track)
    labelled = np.all(track >= 0, axis=1, keepdims=True)
    on, off = (track == 1) & labelled, (track == 0) & labelled
    taken: list[int] = []
    near = np.zeros(length, bool)

    def take(time: int) -> None:
        taken.append(time)
        near[max(time - window, 0) : time + window + 1] = True

    for before, after in ((off, on), (on, off)):
        changes = np.any(holds(before, -window, 0) & holds(after, 0, window), axis=1)
        for time in np.flatnonzero(changes[: max(length - window, 0)]).tolist():
            if not near[time]:
                take(time)

    for value, stride in ((on, stride_present), (off, stride_absent)):
        steady = np.any(holds(value, -window, window + 1), axis=1)
        for start in range(0, length, stride):
            block = slice(start + window, max(min(start + stride, length) - window, 0))
            free = np.flatnonzero(steady[block] & ~near[block])
            if free.size:
                take(block.start + int(free[0]))

    times = np.sort(np.array(taken, dtype=np.int64))
    return times[holds(labelled, -CLIP_SECONDS, CLIP_SECONDS)[times, 0]]


def state_change_targets(labels: ArrayLike, times: ArrayLike) -> np.ndarray:
    """int [clips, classes]: each class's index in STATES, for the clip pair at each time."""
    track = as_multi_label(labels)
    seconds = np.asarray(times, dtype=np.int64)[:, None] + np.arange(-CLIP_SECONDS, CLIP_SECONDS)
    if ((seconds < 0) | (seconds >= len(track))).any() or (track[seconds] < 0).any():
        raise UserError("A clip touches an unlabelled second. Take times from state_change_times.")
    present = track[seconds].astype(np.int64)
    return _STATE_OF[present[:, :CLIP_SECONDS].max(1), present[:, CLIP_SECONDS:].max(1)]
