"""Label and prediction files: a row for each frame, or `start,end,label` rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.files import cached_while_unchanged
from mmsurg.sources.tables import Table, is_number, name_key, read_table, words

DEFAULT_TRACK = "phase"
# Starts the name of a track of predictions, in a file that has other labels too.
PREDICTED = "predicted_"
LONGEST_SURGERY_SECONDS = 48 * 3600
NO_LABEL = {"", "-", "-1", "-1.0", "nan", "na", "n/a", "#n/a", "null", "unlabelled", "unlabeled"}
_ROLES = {
    "other": {"note", "notes", "comment", "comments", "remarks", "confidence", "score"},
    "duration": {"duration", "length"},
    "start": {"start", "begin", "from", "onset"},
    "end": {"end", "stop", "to", "until", "finish"},
    "point": {"frame", "frames", "time", "timestamp", "second", "seconds", "sec", "t"},
}
_PLAIN_LABEL = {"label", "labels", "class", "name", "id"}
_PREDICTED = {"prediction", "predictions", "predicted", "pred"}
_SECONDS_IN = dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3)
_SECONDS_IN |= dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0)
_SECONDS_IN |= dict.fromkeys(("h", "hour", "hours"), 3600.0)
_MOST_FPS = 60
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d*)?)")


@dataclass(frozen=True)
class LabelRows:
    """One track of one file, sorted. Row i gives `names[codes[i]]` to [starts[i], ends[i]).

    `form` is "spans"; "points", for a row a frame; or "list", for bare labels numbered from 0 here.
    Positions are frame numbers if `in_frames`, else seconds. An infinite end is the video's.
    """

    file: Path
    form: str
    in_frames: bool
    starts: np.ndarray
    ends: np.ndarray
    names: list[str]
    codes: np.ndarray
    lines: np.ndarray

    @property
    def end(self) -> float:
        return float(self.ends[-1] if np.isfinite(self.ends[-1]) else self.starts[-1] + 1)

    def fault(self, row: int, text: str) -> UserError:
        return UserError(f"{self.file}, line {self.lines[row]}: {text}")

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

    def numbered(self, fps: float, first_frame: int = 0) -> Self:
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
            raise self.fault(
                -1,
                f"the labels run for {rows.end / fps / 3600:.0f} hours, and the limit is "
                f"{LONGEST_SURGERY_SECONDS // 3600}. Correct the row, or name the unit in the "
                "header, as in start_ms or start_frame.",
            )
        return rows

    def values_at(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The entry of `values` for the row that covers each position, or -1."""
        rows = np.searchsorted(self.starts, positions, side="right") - 1
        return np.where((rows >= 0) & (positions < self.ends[rows]), values[rows], -1)


def label_key(name: str) -> str:
    """As `name_key`, and 3.0 is 3."""
    if whole := re.fullmatch(r"0*(\d+)(\.0*)?", name.strip()):
        return whole[1]
    is_scientific = re.fullmatch(r"\d\.\d+e\+?\d\d", name.strip())
    return f"{float(name):.15g}" if is_scientific else name_key(name)


def read_track(file: Path, *wanted: str) -> LabelRows:
    """The first of the `wanted` tracks that the file has or, if it has one only, that one."""
    tracks = read_label_file(file)
    if found := [tracks[track] for track in wanted if track in tracks]:
        return found[0]
    if len(tracks) > 1:
        raise UserError(f"{file}: which of {listing(tracks)} is the {wanted[0]}? Name it so.")
    return next(iter(tracks.values()))


@cached_while_unchanged
def read_label_file(file: Path) -> dict[str, LabelRows]:
    """The file's tracks, named by its header. A column called "label", or nothing, is "phase"."""
    table = _without_row_numbers(read_table(file, _is_header))
    roles = [_role(title) for title in table.header] or _roles_by_position(table)
    if any(roles.count(role) > 1 for role in ("start", "end")) or "label" not in roles:
        raise table.fault(0, "expected the columns frame,label or start,end,label. Name them so.")
    form, in_frames, starts, ends = _positions(table, roles)

    tracks, order = {}, np.argsort(starts, kind="stable")
    for name, cells in _label_columns(table, roles).items():
        code_of = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        names = [cell.strip() for cell in code_of]
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int32)[order]
        rows = LabelRows(
            file, form, in_frames, starts[order], ends[order], names, codes, table.lines[order]
        )
        tracks[name] = _with_ends(rows)
    return tracks


def _without_row_numbers(table: Table) -> Table:
    """pandas and R write them in a first column with no title."""
    is_counted = table.header and not table.header[0] and is_number(table.columns[0][0])
    return (
        replace(table, header=table.header[1:], columns=table.columns[1:]) if is_counted else table
    )


def _label_columns(table: Table, roles: list[str]) -> dict[str, Sequence[str]]:
    """Each track's cells."""
    claims: dict[str, list[tuple[str, Sequence[str]]]] = {}
    for column in (index for index, role in enumerate(roles) if role == "label"):
        title, cells = table.header[column] if table.header else "", table.columns[column]
        if table.header and not title:
            row = next(row for row, cell in enumerate(cells) if cell.strip())
            raise table.fault(row, "more cells than the header has. Quote any name with a comma.")
        parts = re.findall(r"[^\W_]+", title.lower())
        name = "_".join(word for word in parts if word not in _PLAIN_LABEL | _PREDICTED)
        is_predicted = roles.count("label") > 1 and not _PREDICTED.isdisjoint(parts)
        name = f"{PREDICTED}{name or DEFAULT_TRACK}" if is_predicted else name or DEFAULT_TRACK
        claims.setdefault(name, []).append((title, cells))

    columns = {}
    for name, own in claims.items():
        # A bare "id" or "name" beside a better title is a row's or a person's.
        own = [claim for claim in own if claim[0].lower() not in ("id", "name")] or own
        pairs = len({*zip(*(cells for _, cells in own), strict=True)}) if own[1:] else 0
        if own[1:] and any(len({*cells}) != pairs for _, cells in own):
            titles = listing(title for title, _ in own)
            raise table.fault(0, f"the columns {titles} differ. Keep the one that is the {name}.")
        # Of a pair such as phase_id and phase_name, the names serve.
        columns[name] = min((cells for _, cells in own), key=lambda cells: is_number(cells[0]))
    return columns


def _role(title: str) -> str:
    return next((role for role, known in _ROLES.items() if known & {*words(title)}), "label")


def _is_header(cells: list[str]) -> bool:
    if len(cells) == 1:
        return name_key(cells[0]) in {*_PLAIN_LABEL, *_PREDICTED, DEFAULT_TRACK, "step"}
    return any(_role(cell) in ("start", "point") and len(words(cell)) <= 5 for cell in cells)


def _roles_by_position(table: Table) -> list[str]:
    forms = {1: ["label"], 2: ["point", "label"], 3: ["start", "end", "label"]}
    if len(table.columns) not in forms:
        row = next(row for row, cell in enumerate(table.columns[-1]) if cell.strip())
        raise table.fault(row, f"{len(table.columns)} columns. Add a header that names them.")
    return forms[len(table.columns)]


def _positions(table: Table, roles: list[str]) -> tuple[str, bool, np.ndarray, np.ndarray]:
    """The form, whether it counts frames, and the starts and ends. An end not given is NaN."""
    unknown = np.full(len(table.lines), np.nan)
    if "start" not in roles and "point" not in roles:
        if (gaps := np.flatnonzero(np.diff(table.lines) > 1)).size:
            raise table.fault(
                gaps[0] + 1, "is the empty row above a frame? Remove it, or write -1 in it."
            )
        return "list", True, np.arange(len(unknown), dtype=float), unknown
    column = roles.index("start" if "start" in roles else "point")
    starts = _numbers(table, column)
    if table.header:
        in_frames = not {"frame", "frames"}.isdisjoint(words(table.header[column]))
    else:
        is_clock = ":" in table.columns[column][-1]
        in_frames = "start" not in roles and not is_clock and not (starts % 1).any()
    if "end" not in roles and {"start", "duration"} <= {*roles}:
        return "spans", in_frames, starts, starts + _numbers(table, roles.index("duration"))
    if "end" in roles:
        return "spans", in_frames, starts, _numbers(table, roles.index("end"))
    return "spans" if "start" in roles else "points", in_frames, starts, unknown


def _numbers(table: Table, column: int) -> np.ndarray:
    cells, title = table.columns[column], table.header[column] if table.header else ""
    unit = next((_SECONDS_IN[word] for word in words(title) if word in _SECONDS_IN), 1.0)
    bracketed = re.search(r"[(\[]\s*([^\W\d_]+)\s*[)\]]", title)
    if bracketed and bracketed[1].lower() not in {*_SECONDS_IN, *_ROLES["point"], "s", "secs"}:
        raise table.fault(0, f"the unit of {title!r} is unknown. Use s, ms, min, h or frames.")
    # In hh:mm:ss and the like, the letters are no unit.
    unit = 1.0 if ":" in title else unit
    try:
        values = np.array(cells, float) * unit
    except ValueError:
        values = np.array(
            [_number(table, row, cell, title, unit) for row, cell in enumerate(cells)]
        )
    if (wrong := np.flatnonzero(~np.isfinite(values) | (values < 0))).size:
        raise table.fault(wrong[0], f"{cells[wrong[0]]!r} is no time or frame number. Correct it.")
    return values


def _number(table: Table, row: int, cell: str, title: str, unit: float) -> float:
    text = cell.strip().replace(",", ".")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell.strip()) and not _has_decimal_commas(table):
        raise table.fault(row, f"is the comma in {cell!r} a decimal one? Write it without.")
    if clock := _CLOCK.fullmatch(text):
        if clock[1] is None and "." not in text and "mm:ss" not in title.lower():
            raise table.fault(
                row,
                f"{text} could be hours or minutes. Write hh:mm:ss, or put (mm:ss) in the header.",
            )
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
    try:
        return float(text) * unit
    except ValueError:
        raise table.fault(
            row, f"{cell[:40]!r} is no time or frame number. Write a number, or hh:mm:ss."
        ) from None


def _has_decimal_commas(table: Table) -> bool:
    """Whether some cell has a comma that cannot be one between thousands."""
    sure = re.compile(r"\s*(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3})\s*")
    return any(sure.fullmatch(cell) for column in table.columns for cell in column)


def _with_ends(rows: LabelRows) -> LabelRows:
    """Give an end to rows that have none, and refuse rows that run backwards or overlap."""
    form, ends, steps = rows.form, rows.ends, np.diff(rows.starts)
    if np.isnan(ends[0]):
        if (repeats := np.flatnonzero(steps == 0)).size:
            raise rows.fault(
                repeats[0] + 1, f"the same moment as line {rows.lines[repeats[0]]}. Keep one row."
            )
        step = np.median(steps) if steps.size else 1
        # Rows that are far apart, and mostly bring a new label, mark where the phases start.
        is_far = step > 2 and (not rows.in_frames or step > _MOST_FPS or np.ptp(steps) > 1)
        if is_far and (np.diff(rows.codes) != 0).mean() > 0.5:
            form = "spans"
        ends = np.r_[rows.starts[1:], np.inf]
        if form != "spans":
            # Half a step more, since at 29.97 frames a second the steps are not all equal.
            ends = np.where(ends - rows.starts < 1.5 * step, ends, rows.starts + step)
        return replace(rows, form=form, ends=ends)

    if (backwards := np.flatnonzero(ends < rows.starts)).size:
        raise rows.fault(backwards[0], "the row ends before it starts. Correct its times.")
    # In a file of several tracks, the rows of the others are blank in this one.
    kept = np.array([name != "" for name in rows.names])[rows.codes] & (ends > rows.starts)
    if not kept.any():
        kept[-1] = True
    fields = {name: getattr(rows, name)[kept] for name in ("starts", "ends", "codes", "lines")}
    rows = replace(rows, **fields)
    if (overlaps := np.flatnonzero(rows.starts[1:] < rows.ends[:-1] - 1e-6)).size:
        raise rows.fault(
            overlaps[0] + 1, f"the row overlaps line {rows.lines[overlaps[0]]}. Correct its times."
        )
    return rows
