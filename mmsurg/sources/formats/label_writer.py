"""A video's tracks as a plain label file: `start,end,<track>`, in seconds."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mmsurg.errors import UserError
from mmsurg.files import as_cell_text
from mmsurg.sources.formats.column_titles import TOOL_WORDS
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows
from mmsurg.sources.formats.label_table import read_label_table
from mmsurg.sources.formats.label_tracks import Tracks
from mmsurg.sources.formats.presence import NONE, PresenceRows
from mmsurg.sources.formats.tables import Table, is_number

_UNLABELLED = "-1"
# A start, an end, and the cells of one track.
_Row = tuple[float, float, Sequence[str]]


def label_text(tracks: Tracks) -> str:
    """The rows must be in seconds. Tracks share a row where their times are equal."""
    titles = {name: _titles(name, rows) for name, rows in tracks.items()}
    width, place = sum(map(len, titles.values())), 0
    table: dict[tuple[float, float, int], list[str]] = {}
    for name, rows in tracks.items():
        for start, end, cells in _rows(rows):
            # Several tools may have the same times.
            copy = 0
            while (row := table.setdefault((start, end, copy), [""] * width))[place]:
                copy += 1
            row[place : place + len(cells)] = cells
        place += len(titles[name])
    body = [
        [_seconds(start), _seconds(end), *row] for (start, end, _), row in sorted(table.items())
    ]

    header = ["start", "end", *(title for own in titles.values() for title in own)]
    if not _reads_back(header, body, tracks):
        # A title such as "grade" or "stop" would not be taken for a track. Say that it is one.
        header[2:] = [
            f"{title} {'presence' if isinstance(tracks[name], PresenceRows) else 'label'}"
            if title not in ("phase", "step") and not title.endswith(" presence")
            else title
            for name, own in titles.items()
            for title in own
        ]
    return csv_text([header, *body])


def csv_text(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    safe = ([cell if is_number(cell) else as_cell_text(cell) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(safe)
    # The byte-order mark makes Excel read accents.
    return text.getvalue() if text.getvalue().isascii() else f"\ufeff{text.getvalue()}"


def _titles(name: str, rows: LabelRows) -> list[str]:
    if not isinstance(rows, PresenceRows):
        return [name]
    return rows.names if rows.has_columns else [name if name in TOOL_WORDS else f"{name} presence"]


def _rows(rows: LabelRows) -> Iterator[_Row]:
    if isinstance(rows, PresenceRows) and not rows.has_columns:
        yield from _overlapping_rows(rows)
        return
    if isinstance(rows, PresenceRows):
        cells = [[*map(str, row)] for row in rows.present.tolist()]
    else:
        cells = [[_UNLABELLED if name.lower() in NO_LABEL else name] for name in rows.names]
    ends = np.minimum(rows.ends, np.r_[rows.starts[1:], np.inf])
    # A row for each frame becomes a row for each run of one label.
    goes_on = (np.diff(rows.codes) == 0) & (rows.starts[1:] - ends[:-1] < 1e-6)
    firsts = np.flatnonzero(np.r_[True, ~goes_on | (rows.form == "spans")])
    for first, last in zip(firsts, np.r_[firsts[1:], len(ends)] - 1, strict=True):
        yield round(rows.starts[first], 6), round(ends[last], 6), cells[rows.codes[first]]


def _overlapping_rows(rows: PresenceRows) -> Iterator[_Row]:
    present, end = rows.present[rows.codes], 0.0
    columns = [*(present > 0).T, (present < 0).any(1)]
    for name, column in zip([*rows.names, _UNLABELLED], columns, strict=True):
        changes = rows.starts[np.flatnonzero(np.diff(np.r_[False, column]))].round(6)
        for start, stop in changes.reshape(-1, 2).tolist():
            yield start, stop, [name]
            end = max(end, stop)
    if end < round(rows.end, 6):
        yield end, round(rows.end, 6), [NONE]


def _seconds(time: float) -> str:
    return f"{time:.6f}".rstrip("0").rstrip(".") if np.isfinite(time) else ""


def _reads_back(header: list[str], body: list[list[str]], tracks: Tracks) -> bool:
    def outline(found: Tracks) -> dict[str, set[str]]:
        return {n: {*r.names} if isinstance(r, PresenceRows) else set() for n, r in found.items()}

    table = Table(Path(), header, list(zip(*body, strict=True)), np.arange(len(body)))
    try:
        found = read_label_table(table).videos.get("")
    except UserError:
        return False
    return isinstance(found, dict) and outline(found) == outline(tracks)
