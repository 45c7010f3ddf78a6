"""A label for each second, from rows whose numbering only their video can tell."""

import math

import numpy as np

from mmsurg.media import Frames, ImageFolder, Video
from mmsurg.sources.formats.label_rows import LabelRows

# Minutes that were read as seconds, or every frame read as a second, would start it earlier still.
_LEAST_LAST_START = 0.05


def first_frame(rows: LabelRows) -> int:
    return int(rows.in_frames and rows.form == "points" and rows.starts[0] == 1)


def label_rate(rows: LabelRows, pictures: Frames | None) -> float:
    """Frame numbers count the video's own frames or its seconds: whichever fits its length."""
    if not rows.in_frames or pictures is None:
        return 1
    return pictures.rate if rows.end / pictures.duration > math.sqrt(pictures.rate) else 1


def labels_per_second(
    rows: LabelRows, ids: np.ndarray, pictures: Frames | None, rate: float | None = None
) -> np.ndarray:
    """`ids` holds each row's class. A second has the label of the frame at its start."""
    rate = rate or label_rate(rows, pictures)
    first = first_frame(rows)
    if isinstance(pictures, ImageFolder) and rows.form == "points" and rows.in_frames:
        last_image = pictures.first_number + pictures.step * (pictures.duration - 1)
        if rows.starts[-1] == last_image and first != pictures.first_number and rows.starts[0] < 2:
            raise rows.fault(
                0,
                f"the rows start at {first} and the images at {pictures.first_number}, but they "
                "end alike, so one lacks its first second. Add it, or remove it from the other.",
            )
    rows = rows.numbered(rate, first)
    seconds = np.arange(math.ceil(rows.end / rate))
    if pictures is not None and np.isinf(rows.ends[-1]):
        if len(rows.starts) > 2 and rows.end / rate < _LEAST_LAST_START * pictures.duration:
            raise rows.fault(
                -1,
                f"the last row starts at {rows.starts[-1] / rate:g} s, and {pictures.path} lasts "
                f"{pictures.duration:.0f} s. Name the unit, as in start (min), and keep to one "
                "image a second. If both are right, give that row an end.",
            )
        seconds = np.arange(max(len(seconds), math.ceil(pictures.duration)))
    if rate != 1 and isinstance(pictures, Video):
        return rows.values_at(ids, pictures.numbers_at(seconds))
    return rows.values_at(ids, seconds * rate)
