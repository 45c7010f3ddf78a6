"""SurgFUTR's Algorithm 2: the moments to learn state changes from, and their targets."""

import numpy as np
from numpy.typing import ArrayLike

from mmsurg.errors import UserError
from mmsurg.tasks.clips import CLIP_SECONDS

STATES = ("continuity", "discontinuity", "onset", "background")
# Indexed by [present now, present later].
_STATE_OF = np.array([[3, 2], [1, 0]])


def as_multi_label(labels: ArrayLike, num_classes: int | None = None) -> np.ndarray:
    """A track as [seconds, classes] of 0/1, with rows of -1 where it is unlabelled."""
    track = np.asarray(labels)
    if track.ndim == 2:
        return track
    classes = np.arange(num_classes or track.max(initial=0) + 1)
    return np.where(track[:, None] < 0, np.int8(-1), track[:, None] == classes)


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


def holds(flags: np.ndarray, start: int, stop: int) -> np.ndarray:
    """For each second t and column: whether the flag is set on all of [t + start, t + stop)."""
    # Shifted copies are quicker than a running sum, since windows are a few seconds long.
    padded = np.pad(flags.astype(bool), ((before := max(-start, 0), max(stop, 0)), (0, 0)))
    found = np.ones(flags.shape, bool)
    for shift in range(before + start, before + stop):
        found &= padded[shift : shift + len(flags)]
    return found
