"""The tracks in a table's columns of labels, and each video's rows of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mmsurg.errors import listing
from mmsurg.sources.formats.column_roles import (
    PRESENCE,
    Column,
    group_alike,
    holds_presence,
    is_in_tool_folder,
    values_of,
    with_role,
)
from mmsurg.sources.formats.column_titles import TOOL_WORDS, phase_name, read_title
from mmsurg.sources.formats.label_rows import LabelRows, is_blank, label_key
from mmsurg.sources.formats.presence import from_columns, from_overlapping
from mmsurg.sources.formats.row_times import RowTimes
from mmsurg.sources.formats.tables import Table, is_number

DEFAULT_TRACK, TOOL_TRACK = "phase", "tool"
# Starts the name of a track of predictions, in a file that has other labels too.
PREDICTED = "predicted_"
Tracks = dict[str, LabelRows]


@dataclass
class Track:
    """A track's cells in all rows of a table. Row i holds `names[codes[i]]`, where "" is blank.

    Args:
        names: The different cells.
        codes: int [rows].
        reference: How `--column` names its column.
        may_overlap: Whether it is a multi-label track that has a row for each class in view.
        classes: For one that has a column for each class, their names.
        present: For such a track, int8 [names, classes].
    """

    names: list[str]
    codes: np.ndarray
    reference: str = ""
    may_overlap: bool = False
    classes: list[str] = field(default_factory=list)
    present: np.ndarray | None = None

    @cached_property
    def _is_filled(self) -> np.ndarray:
        return np.array([name != "" for name in self.names])

    def filled_at(self, rows: np.ndarray) -> np.ndarray:
        codes: np.ndarray = self.codes[rows]
        return self._is_filled[codes]

    @classmethod
    def of(cls, table: Table, cells: Sequence[str], reference: str, may_overlap: bool) -> Track:
        code_of = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
        firsts = np.unique(codes, return_index=True)[1].tolist()
        # mmsurg puts a quote before text that a spreadsheet would run as a formula.
        names = [re.sub(r"^'(?=[-=+@])", "", table.value(cells, row, "label")) for row in firsts]
        names = ["-" if name and is_blank(name) else name for name in names]
        return cls(names, codes, reference, may_overlap)


def read_tracks(table: Table, columns: list[Column], has_ends: bool) -> dict[str, Track]:
    flags = [c for c in with_role(columns, "presence") if holds_presence(values_of(table, c))]
    named = [column for column in with_role(columns, "label", "presence") if column not in flags]
    if not flags and not named:
        raise table.fault(0, "no column holds labels. Add one, and call it phase or label.")
    default = table.file.absolute().parent.name.lower() if is_in_tool_folder(table) else ""
    claims: dict[str, list[Column]] = {}
    for column in named:
        title = read_title(table.title(column.index))
        name = title.track or default or DEFAULT_TRACK
        if not title.track and title.role != "label" and len(named) > 1:
            # A bare "name" beside a better title, or a second column in a file with no header.
            name = label_key(table.title(column.index)) or f"column_{column.index + 1}"
        prefix = PREDICTED if title.is_prediction and len(named) > 1 else ""
        claims.setdefault(prefix + name, []).append(column)

    tracks = {}
    for name, own in claims.items():
        # Of a pair such as phase_id and phase_name, the names serve.
        best = min(own, key=lambda c: (not c.is_given, is_number(table.columns[c.index][0])))
        for column in own:
            if column is not best and not group_alike(table, best, column):
                titles = listing(table.title(column.index) for column in own)
                raise table.unclear(
                    0,
                    f"the columns {titles} differ. Keep the one that is the {name}, or run:",
                    [("ignore", table.reference(column.index))],
                )
            column.reading = f"is not read (it goes with {table.describe(best.index)})"
        may_overlap = has_ends and (best.role == "presence" or name in TOOL_WORDS)
        best.reading = f"is the track {name}" if len(named) > 1 or flags else "is the label"
        best.reading += ", and its rows may overlap" if may_overlap else ""
        cells = table.columns[best.index]
        tracks[name] = Track.of(table, cells, table.reference(best.index), may_overlap)
    if flags:
        if (name := default or TOOL_TRACK) in tracks:
            raise table.fault(0, f"the {name}s are both named and in columns of 0 and 1. Keep one.")
        tracks[name] = _presence_columns(table, flags, name)
    return tracks


def _presence_columns(table: Table, columns: list[Column], track: str) -> Track:
    classes: list[str] = []
    for column in columns:
        title = re.sub(r"(?i)^'(?=[-=+@])|[\s_]+presence$", "", table.title(column.index))
        name = title or f"column {column.index + 1}"
        if label_key(name) in map(label_key, classes):
            raise table.fault(0, f"two columns are called {name!r}. Keep one.")
        classes.append(name)
        column.reading = f"is a class of the track {track}, which is present where it is 1"
    code_of: dict[tuple[str, ...], int] = {}
    rows = zip(*(table.columns[column.index] for column in columns), strict=True)
    codes = np.array([code_of.setdefault(row, len(code_of)) for row in rows])
    present = np.array([[PRESENCE.get(c.strip().lower(), -1) for c in row] for row in code_of])
    if not (present == 0).any():
        # Only what is present is marked.
        present = np.where((present > 0).any(1, keepdims=True), present > 0, present)
    if (partly := np.argwhere((present < 0) & (present >= 0).any(1, keepdims=True))).size:
        code, index = partly[0]
        row = int(np.argmax(codes == code))
        raise table.fault(row, f"{classes[index]} is blank. Write 0 where it is absent.")
    names = ["row" if "".join(row).strip() else "" for row in code_of]
    return Track(names, codes, classes=classes, present=present.astype(np.int8))


def video_tracks(
    table: Table, times: RowTimes, tracks: dict[str, Track], own: np.ndarray
) -> Tracks:
    """The tracks of the video whose rows are `own`."""
    starts, ends = times.starts[own], times.ends[own]
    # A phase that did not happen has no times.
    is_wrong = np.isnan(starts) & (~np.isnan(ends) | (times.form != "spans"))
    if is_wrong.any() or np.isnan(starts).all():
        raise table.fault(own[np.argmax(is_wrong)], "the row has no start. Fill it in.")
    if (backwards := np.flatnonzero(ends < starts)).size:
        raise table.fault(own[backwards[0]], "the row ends before it starts. Correct its times.")
    own = own[~np.isnan(starts)]
    steps, has_ends = np.diff(times.starts[own]), not np.isnan(ends).all()
    if times.form == "spans" and not has_ends and (steps < 0).any() and (steps > 0).any():
        # Sorted, a mistyped start would move its phase without a word.
        at = int(np.argmax(steps < 0))
        raise table.fault(
            own[at + 1], f"the row starts before line {table.lines[own[at]]}. Correct it."
        )
    own = own[np.argsort(times.starts[own], kind="stable")]
    if times.form == "spans" and not times.has_ends:
        _require_no_doubtful_blank(table, tracks, own)
        _require_no_stop_rows(table, tracks, own)
    starts, ends = times.starts[own], times.ends[own]
    rows = LabelRows(
        *(table.file, times.form, times.in_frames, starts, ends, [], own, table.lines[own]),
        sheet=table.sheet,
        open_unit=times.open_unit,
        reach=float(np.nanmax(np.r_[starts, ends])),
        has_last_end=not np.isnan(ends[-1]),
        options=table.options,
        lone_column=times.lone_column,
    )
    return {name: _track_rows(rows, track, times.has_ends) for name, track in tracks.items()}


def _require_no_doubtful_blank(table: Table, tracks: dict[str, Track], own: np.ndarray) -> None:
    """In a log of changes, a phase that is blank beside a new step may be unchanged or absent."""
    if len(tracks) > 1:
        filled = np.array([track.filled_at(own) for track in tracks.values()])
        is_doubtful = np.logical_or.accumulate(filled[0]) & ~filled[0] & filled[1:].any(0)
        if is_doubtful.any():
            raise table.fault(
                own[np.argmax(is_doubtful)],
                f'the {next(iter(tracks))} is blank. Repeat it if it goes on, or write "-".',
            )


def _require_no_stop_rows(table: Table, tracks: dict[str, Track], own: np.ndarray) -> None:
    """A log with a row for each start and another for each stop would label the pauses too."""
    advice = "Put both times in one row, under start and end."
    # One column takes turns between two words, and the label comes twice.
    pairs = [track.codes[own[: len(own) // 2 * 2]].reshape(-1, 2) for track in tracks.values()]
    takes_turns = any((codes == codes[:1]).all() and np.diff(codes).all() for codes in pairs)
    comes_twice = any((codes != codes[:1]).any() and not np.diff(codes).any() for codes in pairs)
    if takes_turns and comes_twice:
        raise table.fault(own[1], f"the rows seem to start and stop each label in turn. {advice}")
    # Or the label has that word: "Access start", "Access end".
    for track in tracks.values():
        if table.options.role_of(track.reference):
            continue
        started = set()
        for row in own:
            name = track.names[track.codes[row]]
            if (bound := read_title(name).bound) == "start":
                started.add(label_key(phase_name(name)))
            elif bound == "end" and label_key(phase_name(name)) in started:
                text = f"{name!r} seems to end a phase. {advice} If it is a class, run:"
                raise table.unclear(row, text, [("label", track.reference)])


def _track_rows(rows: LabelRows, track: Track, has_ends: bool) -> LabelRows:
    """`rows` are a video's with no labels yet. Their `codes` are their places in the table."""
    if has_ends:
        # In a file of several tracks, the rows of the others are blank in this one.
        kept = track.filled_at(rows.codes) & (rows.ends != rows.starts)
        kept[-1] |= not kept.any()
        parts = {name: getattr(rows, name)[kept] for name in ("starts", "ends", "codes", "lines")}
        rows = replace(rows, **parts)
    used, codes = np.arange(len(track.names)), track.codes[rows.codes]
    if len(codes) < len(track.codes):
        used, codes = np.unique(codes, return_inverse=True)
    rows = replace(rows, names=[track.names[code] for code in used], codes=codes)
    if track.may_overlap:
        return from_overlapping(rows)
    rows = _with_ends(rows)
    # Frames are checked once their rate is known.
    if not rows.in_frames and (row := rows.first_overlap(1)) is not None:
        text = f"the row overlaps line {rows.lines[row - 1]}. Correct its times."
        if track.present is not None or not track.reference:
            raise rows.fault(row, text)
        raise rows.unclear(
            row,
            f"{text} If several labels can hold at once, as tools do, run:",
            [("presence", track.reference)],
        )
    return rows if track.present is None else from_columns(rows, track.classes, track.present[used])


def _with_ends(rows: LabelRows) -> LabelRows:
    """A row with no end lasts until the next or, if it is one of many samples, for their step."""
    steps, following = np.diff(rows.starts), np.r_[rows.starts[1:], np.inf]
    if (repeats := np.flatnonzero((steps == 0) & np.isnan(rows.ends[:-1]))).size:
        line = rows.lines[repeats[0]]
        raise rows.fault(repeats[0] + 1, f"the same moment as line {line}. Keep one row.")
    if rows.form != "spans":
        step = np.median(steps) if steps.size else 1
        # Half a step more, since at 29.97 frames a second the steps are not all equal.
        following = np.where(following - rows.starts < 1.5 * step, following, rows.starts + step)
    return replace(rows, ends=np.where(np.isnan(rows.ends), following, rows.ends))
