"""Finding the picture inside a frame's black borders, from that frame alone."""

import numpy as np

# A row or column is judged by this many of its pixels, less the darkest and brightest few, so
# that noise and burned-in text do not count.
_SAMPLES, _OUTLIERS = 48, 5
# Limited-range black is 16. Dark tissue is as dark, but not as flat.
_BRIGHTEST_BLACK, _FLAT_SPREAD = 28, 5
# A stretch that is this much shorter than the longest is a logo or a caption.
_CAPTION_SHARE = 1 / 3
# A box with less of the frame's area is a highlight in a dark frame.
_LEAST_AREA = 0.15
# Bars may lie around a letterbox, around an endoscope's mask, each in its own black.
_NESTED_BORDERS = 4


def content_box(frame: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of a uint8 frame [H, W, 3] that are not flat black border.

    A round picture gives its bounding box. A frame that is nearly all black is kept whole.
    """
    height, width = frame.shape[:2]
    whole = rows, columns = slice(0, height), slice(0, width)
    for _ in range(_NESTED_BORDERS):
        before = rows, columns
        columns = _content(frame[rows].swapaxes(0, 1), columns)
        rows = _content(frame[:, columns], rows)
        if (rows, columns) == before:
            break
    area = (rows.stop - rows.start) * (columns.stop - columns.start)
    return (rows, columns) if area >= _LEAST_AREA * height * width else whole


def _content(lines: np.ndarray, within: slice) -> slice:
    """The part of `within` that holds the picture, along the first axis of [n, length, 3]."""
    places = (2 * np.arange(_SAMPLES) + 1) * lines.shape[1] // (2 * _SAMPLES)
    red, green, blue = np.moveaxis(lines[within, places], -1, 0)
    brightness = np.maximum(np.maximum(red, green), blue).astype(np.int16, order="C")
    brightness.sort()
    low, high = brightness[:, _OUTLIERS], brightness[:, -1 - _OUTLIERS]
    is_content = (high > _BRIGHTEST_BLACK) | (high - low > _FLAT_SPREAD)
    if not is_content.any():
        return within
    runs = np.flatnonzero(np.diff(is_content, prepend=False, append=False)).reshape(-1, 2)
    lengths = runs[:, 1] - runs[:, 0]
    kept = within.start + runs[lengths >= _CAPTION_SHARE * lengths.max()]
    return slice(int(kept[0, 0]), int(kept[-1, 1]))
