"""A multi-label track, from a table that has a column of 0 and 1 for each class."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mmsurg.errors import listing
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows, label_key


def presence_columns(
    tracks: Mapping[str, LabelRows], classes: Sequence[str] | None = None
) -> dict[str, LabelRows]:
    """A file's columns, if they are several and each holds only 0 and 1, or else nothing.

    With `classes`, a column that is named after one of them is enough to say so.
    """
    cells = {
        label_key(n) for rows in tracks.values() for n in rows.names if n.lower() not in NO_LABEL
    }
    if classes is None:
        return dict(tracks) if len(tracks) > 1 and cells <= {"0", "1"} else {}
    return {} if {*map(label_key, classes)}.isdisjoint(map(label_key, tracks)) else dict(tracks)


def presence_track(
    columns: Mapping[str, LabelRows],
    classes: Sequence[str],
    per_second: Callable[[LabelRows, np.ndarray], np.ndarray],
) -> np.ndarray:
    """int8 [seconds, classes]. `per_second` spreads the values of a column's rows over time."""
    by_key, first = (
        {label_key(name): rows for name, rows in columns.items()},
        next(iter(columns.values())),
    )
    if by_key.keys() != {*map(label_key, classes)}:
        raise first.fault(0, f"expected a column for each of {listing(classes)}, and no other.")
    each = [
        per_second(rows, rows.class_ids(["0", "1"]))
        for rows in (by_key[label_key(c)] for c in classes)
    ]
    track = np.full((max(map(len, each)), len(each)), -1, np.int8)
    for index, values in enumerate(each):
        track[: len(values), index] = values
    if (partly := np.argwhere((track < 0) & (track >= 0).any(1, keepdims=True))).size:
        second, index = partly[0]
        raise first.fault(
            0, f"{classes[index]} is blank at {second} s. Write 0 where it is absent."
        )
    return track
