"""One track of one label file, and the classes that its names stand for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.media.frames import LONGEST_SURGERY_SECONDS
from mmsurg.sources.formats.read_options import NO_OPTIONS, ReadOptions
from mmsurg.sources.formats.tables import is_number, name_key

NO_LABEL = {"", "-", "-1", "-1.0", "nan", "na", "n/a", "n.a.", "#n/a", "null"}
NO_LABEL |= {"unlabelled", "unlabeled"}
_DASHES = "-\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}"


@dataclass(frozen=True)
class LabelRows:
    """One track of one file, sorted. Row i gives `names[codes[i]]` to [starts[i], ends[i]).

    `form` is "spans"; "points", for a row a frame; or "list", for bare labels numbered from 0 here.
    Positions are frame numbers if `in_frames`, else seconds. An infinite end is the video's.
    Where rows overlap, which they may by under a second, the later one holds.

    `open_unit` is set while the video may still show the times to be in another unit. See
    `alignment.fit_to_video`. So that a file's tracks get one unit, `reach` is the latest time in
    any of them, and `has_last_end` says whether that is an end. `lone_column` is how `--column`
    names the column of starts, in a table that has no ends.
    """

    file: Path
    form: str
    in_frames: bool
    starts: np.ndarray
    ends: np.ndarray
    names: list[str]
    codes: np.ndarray
    lines: np.ndarray
    sheet: str = ""
    open_unit: str = ""
    reach: float = 0
    has_last_end: bool = True
    options: ReadOptions = NO_OPTIONS
    lone_column: str = ""

    @property
    def end(self) -> float:
        return float(self.ends[-1] if np.isfinite(self.ends[-1]) else self.starts[-1] + 1)

    def fault(self, row: int | np.integer, text: str) -> UserError:
        return UserError(f"{self.file}, {self.sheet}line {self.lines[row]}: {text}")

    def unclear(
        self,
        row: int,
        text: str,
        columns: Sequence[tuple[str, str]] = (),
        unit: str = "",
        fps: float | None = None,
    ) -> UserError:
        """A fault that ends in the command which settles it."""
        return self.fault(row, f"{text}\n  {self.options.command(self.file, columns, unit, fps)}")

    def first_overlap(self, allowed: float) -> int | None:
        """The first row that starts `allowed` or more before the end of the one above it."""
        overlaps = np.flatnonzero(self.ends[:-1] - self.starts[1:] >= allowed - 1e-6)
        return int(overlaps[0]) + 1 if overlaps.size else None

    def first_row_of(self, name: str) -> int:
        return int(np.argmax(self.codes == self.names.index(name)))

    def class_ids(self, classes: Sequence[str], first_id: int = 0) -> np.ndarray:
        """Each row's index in `classes`, or -1. A row may give a name, or an id from `first_id`."""
        known = {label_key(name): index for index, name in enumerate(classes)}
        if not any(map(is_number, classes)):
            known |= {str(index + first_id): index for index in range(len(classes))}
        ids = [
            -1 if name.lower() in NO_LABEL else known.get(label_key(name)) for name in self.names
        ]
        if None in ids:
            name = self.names[ids.index(None)]
            numbers = f", or an id from {first_id} to {first_id + len(classes) - 1}"
            raise self.fault(
                self.first_row_of(name),
                f"unknown label {name[:60]!r}. Use one of {listing(classes, 20)}"
                f"{'' if any(map(is_number, classes)) else numbers}.",
            )
        return np.array(ids, int)[self.codes]

    def numbered(self, fps: float, first_frame: int = 0) -> LabelRows:
        """The rows in frames counted from 0, where a point stands for at most one second."""
        if self.in_frames:
            starts, ends = self.starts - first_frame, self.ends - first_frame
        else:
            starts, ends = (np.round(times * fps, 3) for times in (self.starts, self.ends))
        if starts[0] < 0:
            raise self.fault(0, f"frames are numbered from {first_frame} here. Renumber them.")
        if self.form != "spans":
            ends = np.minimum(ends, starts + np.ceil(fps))
        rows = replace(self, in_frames=True, starts=starts, ends=ends)
        if rows.end > LONGEST_SURGERY_SECONDS * fps:
            raise self.unclear(
                -1,
                f"the labels run for {rows.end / fps / 3600:.0f} hours, and the limit is "
                f"{LONGEST_SURGERY_SECONDS // 3600}. Correct the row, or name the unit in the "
                "header, as in start_ms or start_frame. For milliseconds, you can also run:",
                unit="ms",
            )
        if self.in_frames and (row := rows.first_overlap(max(fps, 1))) is not None:
            raise self.fault(
                row, f"the row overlaps line {self.lines[row - 1]}. Correct its times."
            )
        return rows

    def values_at(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The entry of `values` for the row that covers each position, or -1."""
        rows = np.searchsorted(self.starts, positions, side="right") - 1
        return np.where((rows >= 0) & (positions < self.ends[rows]), values[rows], -1)


def is_blank(cell: str) -> bool:
    """Whether a cell says that there is no value: nothing, dashes, or a word such as n/a."""
    text = cell.strip().lower()
    return not text.strip(_DASHES) or (text in NO_LABEL and not is_number(text))


def label_key(name: str) -> str:
    """As `name_key`, and 3.0 is 3."""
    if whole := re.fullmatch(r"(?:(-)|\+)?0*(\d+)(\.0*)?", name.strip()):
        return (whole[1] or "") + whole[2]
    is_scientific = re.fullmatch(r"-?\d\.\d+e\+?\d\d", name.strip())
    return f"{float(name):.15g}" if is_scientific else name_key(name)
