"""SFP-IV and SFP-V: which of some events starts in a few seconds."""

from collections.abc import Sequence

import numpy as np

from mmsurg.tasks.clips import Clips
from mmsurg.tasks.tracks import covered, holds, is_labelled

HORIZON_SECONDS = (1, 3, 5)
NO_EVENT = "none"
# A moment at which nothing starts is at least this far from any start.
QUIET_SECONDS = 15


def onsets(present: np.ndarray, steady: int) -> np.ndarray:
    """bool [seconds, classes]: off for `steady` seconds, and from now on for as many.

    With `steady` 0: off in one labelled second and on in the next, whatever holes lie between.
    """
    if steady:
        return holds(present == 0, -steady, 0) & holds(present == 1, 0, steady)
    seconds, starts = np.flatnonzero(is_labelled(present)), np.zeros(present.shape, bool)
    starts[seconds[1:]] = np.diff(present[seconds].astype(int), axis=0) == 1
    return starts


def spaced_onsets(starts: np.ndarray, gaps: Sequence[int]) -> np.ndarray:
    """Keep the onsets that are their class's gap from its last kept one and from class 0's."""
    kept, first_class = np.zeros_like(starts), np.flatnonzero(starts[:, 0])
    for index, gap in enumerate(gaps):
        last = -gap
        for time in np.flatnonzero(starts[:, index]).tolist():
            if time - last >= gap and (np.abs(first_class - time) >= gap).all():
                kept[time, index], last = True, time
    return kept


def anticipation_clips(
    present: np.ndarray,
    starts: np.ndarray,
    horizons: Sequence[int] = HORIZON_SECONDS,
    clip_seconds: int = 3,
    *,
    negatives: bool = True,
) -> Clips:
    """A clip that ends each horizon before each start. Targets are 0/1 [clips, classes].

    With `negatives` there is a last class for "none", at as many evenly spread quiet moments.
    """
    labelled, moments = is_labelled(present), np.flatnonzero(starts.any(1))
    # [moments, horizons]: which clips lie in the labels.
    exists = covered(labelled, moments[:, None] - np.array(horizons), clip_seconds)
    moments, exists = moments[exists.any(1)], exists[exists.any(1)]
    targets = starts[moments]
    if negatives:
        quiet = _quiet_moments(present, starts, len(moments), max(horizons) + clip_seconds)
        moments, exists = np.r_[moments, quiet], np.r_[exists, exists[: len(quiet)]]
        targets = np.pad(targets, ((0, len(quiet)), (0, 1)))
        targets[len(targets) - len(quiet) :, -1] = True
    ahead = np.tile(horizons, len(moments))
    times, targets = moments.repeat(len(horizons)) - ahead, targets.repeat(len(horizons), 0)
    return Clips(times, targets.astype(np.int8), ahead).only(exists.ravel())


def _quiet_moments(present: np.ndarray, starts: np.ndarray, count: int, reach: int) -> np.ndarray:
    """Up to `count` seconds, far from even a flicker, that are labelled from `reach` before."""
    is_calm = ~(starts | onsets(present, 0)).any(1)
    is_calm = np.pad(is_calm, QUIET_SECONDS, constant_values=True)[:, None]
    is_far = holds(is_calm, -QUIET_SECONDS, QUIET_SECONDS + 1)[QUIET_SECONDS:-QUIET_SECONDS]
    quiet = np.flatnonzero(is_far & holds(is_labelled(present)[:, None], -reach, 1))
    count = min(count, len(quiet))
    return quiet[((np.arange(count) + 0.5) * len(quiet) / max(count, 1)).astype(int)]
