"""A label for each second, from rows whose numbering only their video can tell."""

import math

import numpy as np

from mmsurg.media import Frames, VideoFile
from mmsurg.sources.label_files import LabelRows


def first_frame(rows: LabelRows) -> int:
    return int(rows.in_frames and rows.form == "points" and rows.starts[0] == 1)


def label_rate(rows: LabelRows, pictures: Frames | None) -> float:
    """Frame numbers count the video's own frames or its seconds: whichever fits its length."""
    if not rows.in_frames or not isinstance(pictures, VideoFile):
        return 1
    return pictures.rate if rows.end / pictures.duration > math.sqrt(pictures.rate) else 1


def labels_per_second(
    rows: LabelRows, ids: np.ndarray, pictures: Frames | None, rate: float | None = None
) -> np.ndarray:
    """`ids` holds each row's class. A second has the label of the frame at its start."""
    rate = rate or label_rate(rows, pictures)
    rows = rows.numbered(rate, first_frame(rows))
    seconds = np.arange(math.ceil(rows.end / rate))
    if pictures is not None and np.isinf(rows.ends[-1]):
        seconds = np.arange(max(len(seconds), math.ceil(pictures.duration)))
    if rate != 1 and isinstance(pictures, VideoFile):
        return rows.values_at(ids, pictures.numbers_at(seconds))
    return rows.values_at(ids, seconds * rate)
