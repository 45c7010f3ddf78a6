"""Operations on label tracks: int [seconds], or 0/1 [seconds, classes], with -1 if unlabelled."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from mmsurg.errors import UserError

Tracks = Mapping[str, np.ndarray]


def as_multi_label(labels: ArrayLike, num_classes: int | None = None) -> np.ndarray:
    """A track as [seconds, classes] of 0/1, with rows of -1 where it is unlabelled."""
    track = np.asarray(labels)
    if track.ndim == 2:
        return track
    classes = np.arange(num_classes or track.max(initial=0) + 1)
    return np.where(track[:, None] < 0, np.int8(-1), track[:, None] == classes)


def require_single_label(labels: np.ndarray, track: str) -> np.ndarray:
    if labels.ndim != 1:
        raise UserError(f"{track} gives a second several labels. Set data.track to one like phase.")
    return labels


def is_labelled(labels: np.ndarray) -> np.ndarray:
    """bool [seconds], for either kind of track."""
    return labels.reshape(len(labels), -1)[:, 0] >= 0


def covered(flags: np.ndarray, times: np.ndarray, clip_seconds: int) -> np.ndarray:
    """Whether the flag is set on every second of the clip at each time."""
    whole = holds(np.r_[flags, False][:, None], -clip_seconds, 0)[:, 0]
    return (times >= 0) & (times <= len(flags)) & whole[times.clip(0, len(flags))]


def at_seconds(labels: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The track's rows at `seconds`. Seconds past its end are unlabelled."""
    padded = np.concatenate([labels, np.full((1, *labels.shape[1:]), -1, labels.dtype)])
    return padded[seconds.clip(max=len(labels))]


def holds(flags: np.ndarray, start: int, stop: int) -> np.ndarray:
    """For each second t and column: whether the flag is set on all of [t + start, t + stop)."""
    # Shifted copies are quicker than a running sum, since windows are a few seconds long.
    padded = np.pad(flags.astype(bool), ((before := max(-start, 0), max(stop, 0)), (0, 0)))
    found = np.ones(flags.shape, bool)
    for shift in range(before + start, before + stop):
        found &= padded[shift : shift + len(flags)]
    return found
