"""A multi-label track, such as the tools in view: from columns of 0 and 1, or overlapping rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from mmsurg.errors import listing
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows, label_key

# The label of a row in which no class is present.
NONE = "none"
_MOST_CLASSES = 500


@dataclass(frozen=True)
class PresenceRows(LabelRows):
    """Rows that do not overlap. `codes` index `present`, and not `names`.

    Args:
        names: The classes that the file has.
        present: int8 [codes, names] of 0 and 1, or -1 throughout where a row is unlabelled.
        has_columns: Whether the file has a column for each class. Otherwise it names only those
            that appear.
    """

    present: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int8))
    has_columns: bool = True

    @property
    def end(self) -> float:
        # After the last row of a list of tools, none is in view. That is no further second.
        return super().end if self.has_columns else float(self.starts[-1])

    def first_row_of(self, name: str) -> int:
        return int(np.argmax(self.present[self.codes, self.names.index(name)] > 0))

    def class_ids(self, classes: Sequence[str], first_id: int = 0) -> np.ndarray:
        raise self.fault(
            0, f"{listing(self.names, 4)} can hold at once here. Give one label for each time."
        )


def presence_track(
    rows: LabelRows,
    classes: Sequence[str],
    per_second: Callable[[LabelRows, np.ndarray], np.ndarray],
) -> np.ndarray:
    """int8 [seconds, classes]. `per_second` spreads a value for each row over time."""
    expected = f"expected a column of 0 and 1 for each of {listing(classes)}, and no other."
    if not isinstance(rows, PresenceRows):
        raise rows.fault(0, expected)
    if rows.has_columns and {*map(label_key, rows.names)} != {*map(label_key, classes)}:
        raise rows.fault(0, expected)
    firsts = [rows.first_row_of(name) for name in rows.names]
    listed = LabelRows(**_shared(rows, codes=np.arange(len(firsts)), lines=rows.lines[firsts]))
    # One more row, of -1, serves the seconds that no row covers.
    present = np.zeros((len(rows.present) + 1, len(classes)), np.int8)
    for own, index in enumerate(listed.class_ids(classes)):
        present[:-1, index] |= rows.present[:, own]
    present[np.r_[(rows.present < 0).any(1), True]] = -1
    return present[per_second(rows, rows.codes)]


def from_columns(rows: LabelRows, classes: list[str], present: np.ndarray) -> PresenceRows:
    """`rows.codes` index `present`."""
    return PresenceRows(**_shared(rows, names=classes), present=present)


def from_overlapping(rows: LabelRows) -> PresenceRows:
    """Each row names what is present. Where no row does, nothing is, up to the video's end."""
    if (open_ended := np.flatnonzero(np.isnan(rows.ends))).size:
        raise rows.fault(open_ended[0], "rows that may overlap need an end. Fill it in.")
    # The last column stands for unlabelled time.
    members = [
        [""] if name.lower() in NO_LABEL else [p.strip() for p in re.split("[,;+|]", name)]
        for name in rows.names
    ]
    used = (part for code in np.unique(rows.codes) for part in members[code])
    classes = {label_key(part): part for part in used if part and part.lower() != NONE}
    if len(classes) > _MOST_CLASSES:
        raise rows.fault(0, f"the column has over {_MOST_CLASSES} different labels. Correct it.")
    places = {key: place for place, key in enumerate(classes)}
    starts = np.unique(np.r_[0, rows.starts, rows.ends])
    changes = np.zeros((len(starts), len(classes) + 1), np.int32)
    bounds = np.searchsorted(starts, rows.starts), np.searchsorted(starts, rows.ends)
    for code, first, after in zip(rows.codes, *bounds, strict=True):
        own = [-1] if members[code] == [""] else map(places.get, map(label_key, members[code]))
        for place in {*own} - {None}:
            changes[first, place] += 1
            changes[after, place] -= 1
    covered = changes.cumsum(0) > 0
    present = np.where(covered[:, -1:], -1, covered[:, :-1]).astype(np.int8)
    lines = rows.lines[np.maximum(np.searchsorted(rows.starts, starts, side="right") - 1, 0)]
    shared = _shared(
        rows,
        starts=starts,
        ends=np.r_[starts[1:], np.inf],
        names=list(classes.values()),
        codes=np.arange(len(starts)),
        lines=lines,
    )
    return PresenceRows(**shared, present=present, has_columns=False)


def _shared(rows: LabelRows, **changes: object) -> dict[str, Any]:
    return {own.name: getattr(rows, own.name) for own in fields(LabelRows)} | changes
