"""The rules behind SurgFUTR's published SFP-I to SFP-III tables, faults included.

docs/sfpbench.md says why they are not the default.
"""

from collections.abc import Mapping

import numpy as np

from mmsurg.scores.segments import runs
from mmsurg.tasks.long_term import majority
from mmsurg.tasks.tracks import covered, is_labelled

MARGIN_SECONDS = 100
# The last phase that CholecT50's countdowns reach.
LAST_COUNTED_PHASE = 5


def published_window_times(
    tracks: Mapping[str, np.ndarray], num_classes: Mapping[str, int], clip_seconds: int, stride: int
) -> np.ndarray:
    """The clips of GraSP and MultiBypass140, which are chosen by the phase and step to come."""
    labelled = is_labelled(tracks["phase"]) & is_labelled(tracks["step"])
    if not labelled.any():
        return np.arange(0)
    first, last = np.flatnonzero(labelled)[[0, -1]]
    times = np.arange(first + MARGIN_SECONDS, last - MARGIN_SECONDS, stride) + clip_seconds
    times = times[covered(labelled, times, clip_seconds)]
    for name in ("phase", "step"):
        current = majority(tracks[name], times, clip_seconds)
        goes_on = np.isfinite(_minutes_to_other(tracks[name], times, current))
        times = times[(current < num_classes[name] - 1) & goes_on]
    return times


def next_class_countdown(
    labels: np.ndarray, times: np.ndarray, clip_seconds: int, num_classes: int
) -> np.ndarray:
    """[clips, classes]: 0 for the clip's class c, and at c + 1 the wait for whichever comes."""
    current, rows = majority(labels, times, clip_seconds), np.arange(len(times))
    minutes = np.full((len(times), num_classes + 1), np.inf, np.float32)
    minutes[rows, current + 1] = _minutes_to_other(labels, times, current)
    minutes[rows, current] = 0
    return minutes[:, :-1]


def coming_changes_countdown(
    labels: np.ndarray, times: np.ndarray, clip_seconds: int, num_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """CholecT50's form: the n-th change goes to c + n. Also which clips have a later change."""
    seconds = np.flatnonzero(labels >= 0)
    changes = seconds[runs(labels[seconds])[0][1:]]
    current, following = majority(labels, times, clip_seconds), np.searchsorted(changes, times)
    minutes = np.full((len(times), num_classes), np.inf, np.float32)
    for row, (phase, first) in enumerate(zip(current, following, strict=True)):
        coming = changes[first : first + max(min(LAST_COUNTED_PHASE, num_classes - 1) - phase, 0)]
        minutes[row, phase + 1 : phase + 1 + len(coming)] = (coming - (times[row] - 1)) / 60
        minutes[row, phase] = 0
    return minutes, (following < len(changes)) & (current >= 0)


def _minutes_to_other(labels: np.ndarray, times: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Until the first second after the clip whose class is neither the clip's nor 0."""
    minutes = np.empty(len(times))
    for label in np.unique(current):
        others, own = np.flatnonzero((labels > 0) & (labels != label)), current == label
        coming = np.r_[others, np.inf][np.searchsorted(others, times[own])]
        minutes[own] = (coming - (times[own] - 1)) / 60
    return minutes
