"""SFP-I to SFP-III under the standard protocol: clips at even steps, and how long until what.

The clip at time t covers [t - clip_seconds, t), so its last frame stands for second t - 1.
"""

from collections.abc import Sequence

import numpy as np

from mmsurg.tasks.tracks import as_multi_label, covered, is_labelled

HORIZON_MINUTES = (2, 3, 5)


def window_times(labels: np.ndarray, clip_seconds: int = 4, stride: int = 20) -> np.ndarray:
    """A clip every `stride` seconds from the first label, less those that touch a hole."""
    labelled = is_labelled(labels)
    times = np.arange(labelled.argmax() + clip_seconds, len(labels) + 1, stride)
    return times[covered(labelled, times, clip_seconds)]


def remaining_minutes(labels: np.ndarray, times: np.ndarray) -> np.ndarray:
    """float32 [clips]: from each clip's last frame to the end of the labels."""
    end = len(labels) - is_labelled(labels)[::-1].argmax()
    return ((end - (times - 1)) / 60).astype(np.float32)


def minutes_until(labels: np.ndarray, times: np.ndarray, num_classes: int) -> np.ndarray:
    """float32 [clips, classes]: until each class is next present. 0 while it is, inf if never."""
    present, now = as_multi_label(labels, num_classes) == 1, times - 1
    minutes = np.empty((len(times), num_classes), np.float32)
    for index, column in enumerate(present.T):
        seconds = np.flatnonzero(column)
        minutes[:, index] = (np.r_[seconds, np.inf][np.searchsorted(seconds, now)] - now) / 60
    return minutes


def cap_at(minutes: np.ndarray, horizons: Sequence[float] = HORIZON_MINUTES) -> np.ndarray:
    """[clips, classes] to [clips, horizons, classes]."""
    return np.minimum(minutes[:, None], np.array(horizons, np.float32)[:, None])


def majority(labels: np.ndarray, times: np.ndarray, clip_seconds: int) -> np.ndarray:
    """Each clip's most frequent class, the lowest of a tie, or -1 if it has no label."""
    shown = labels[times[:, None] + np.arange(-clip_seconds, 0)]
    counts = (shown[..., None] == np.arange(max(labels.max() + 1, 1))).sum(1)
    return np.where(counts.any(1), counts.argmax(1), -1)
