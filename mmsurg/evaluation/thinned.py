"""Labels of a public dataset that were thinned to a lower rate, and renumbered 0, 1, 2..."""

from collections.abc import Mapping

import numpy as np

from mmsurg.scores.phase import RELAXED_SECONDS
from mmsurg.sources import Source
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.layout import phantom_series
from mmsurg.sources.pictures import END_TOLERANCE_SECONDS
from mmsurg.tasks import runs

# The shortest videos of Cholec80 and M2CAI16 last about 12 minutes.
SHORTEST_OPERATION_SECONDS = 600
Files = Mapping[str, tuple[LabelRows, LabelRows]]


def may_be_thinned(source: Source, files: Files) -> bool:
    """Whether the labels are too short for the dataset's rate, and no file bears that rate out."""
    if (
        not source.counts_frames
        or phantom_series(source.root)
        or phantom_series(source.root.parent)
    ):
        return False
    for video_id, pair in files.items():
        rate = source.frame_rate(video_id)
        numbered = [rows for rows in pair if rows.form == "points" and len(rows.starts) > 1]
        if not all(rows.in_frames for rows in pair) or rate == 1:
            return False
        if any(np.median(np.diff(rows.starts)) == rate for rows in numbered):
            return False
        truth, predicted = pair
        if (
            predicted.form == "list"
            and abs(truth.end / rate - predicted.end) <= END_TOLERANCE_SECONDS
        ):
            return False
    return any(
        truth.end < SHORTEST_OPERATION_SECONDS * source.frame_rate(video_id)
        for video_id, (truth, _) in files.items()
    )


def has_a_row_a_second(source: Source, files: Files) -> bool:
    """Whether both files count 0, 1, 2... and, as frames, the phases would be too short."""
    seconds: list[float] = []
    for video_id, (truth, predicted) in files.items():
        is_counted = all((np.diff(rows.starts) == 1).all() for rows in (truth, predicted))
        if not is_counted or len(truth.starts) > 1.5 * len(predicted.starts):
            return False
        starts, ends = runs(truth.codes)
        seconds += list((ends - starts) / source.frame_rate(video_id))
    return bool(np.median(seconds) < RELAXED_SECONDS)


def fits_two_rows_a_second(files: Files) -> bool:
    return all(truth.end >= 2 * SHORTEST_OPERATION_SECONDS for truth, _ in files.values())
