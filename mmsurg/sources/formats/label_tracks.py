"""One video's rows as tracks: a row for each frame, or `start,end,label` rows."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.sources.formats.column_titles import role_of
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.formats.tables import Table, is_number, words
from mmsurg.sources.formats.time_columns import read_times

DEFAULT_TRACK = "phase"
# Starts the name of a track of predictions, in a file that has other labels too.
PREDICTED = "predicted_"
_PLAIN_LABEL = {"label", "labels", "class", "name", "id"}
_FILLERS = {*_PLAIN_LABEL, "surgical", "operative"}
_PREDICTED = {"prediction", "predictions", "predicted", "pred"}
_MOST_FPS = 60
LABEL_TITLES = {*_PLAIN_LABEL, *_PREDICTED, DEFAULT_TRACK, "step"}
Tracks = dict[str, LabelRows]


def tracks_of(table: Table) -> Tracks:
    roles = [role_of(title) for title in table.header] or _roles_by_position(table)
    if any(roles.count(role) > 1 for role in ("start", "end")) or "label" not in roles:
        raise table.fault(0, "expected the columns frame,label or start,end,label. Name them so.")
    form, in_frames, starts, ends = _positions(table, roles)
    _refuse_doubtful_columns(table, roles, starts)

    steps = np.diff(starts)
    if form == "spans" and np.isnan(ends).all() and (steps < 0).any() and (steps > 0).any():
        # Sorted, a mistyped start would move its phase without a word.
        row = int(np.argmax(steps < 0)) + 1
        raise table.fault(row, f"the row starts before line {table.lines[row - 1]}. Correct it.")
    tracks, order = {}, np.argsort(starts, kind="stable")
    for name, cells in _label_columns(table, roles).items():
        code_of = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        names = [cell.strip() for cell in code_of]
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int32)[order]
        places = (starts[order], ends[order], names, codes, table.lines[order])
        rows = LabelRows(table.file, form, in_frames, *places, table.sheet)
        tracks[name] = _with_ends(rows)
    return tracks


def _refuse_doubtful_columns(table: Table, roles: list[str], starts: np.ndarray) -> None:
    lacks_end = "start" in roles and "end" not in roles and roles.count("label") > 1
    for column, (title, role) in enumerate(zip(table.header, roles, strict=False)):
        if role == "part" and len({cell.strip() for cell in table.columns[column]} - {""}) > 1:
            raise table.fault(
                0,
                f"do the times start again with each {title!r}? Count them on from the start of "
                "the first part, and remove that column.",
            )
        if role == "label" and lacks_end and not {*words(title)} & {*_FILLERS, "phase", "step"}:
            try:
                times = read_times(table, column, may_be_blank=True)
            except UserError:
                continue
            if (times > starts).any() and not (times < starts).any():
                raise table.fault(0, f'if {title!r} is the end, call it "end", and else "notes".')


def _label_columns(table: Table, roles: list[str]) -> dict[str, Sequence[str]]:
    """Each track's cells."""
    claims: dict[str, list[tuple[str, Sequence[str]]]] = {}
    for column in (index for index, role in enumerate(roles) if role == "label"):
        title, cells = table.header[column] if table.header else "", table.columns[column]
        if table.header and not title:
            row = next(row for row, cell in enumerate(cells) if cell.strip())
            raise table.fault(row, "more cells than the header has. Quote any name with a comma.")
        parts = re.findall(r"[^\W_]+", title.lower())
        name = "_".join(word for word in parts if word not in _FILLERS | _PREDICTED)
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
    starts = read_times(table, column)
    if table.header:
        in_frames = not {"frame", "frames"}.isdisjoint(words(table.header[column]))
    else:
        is_clock = ":" in table.columns[column][-1]
        in_frames = "start" not in roles and not is_clock and not (starts % 1).any()
    if "end" not in roles and {"start", "duration"} <= {*roles}:
        return (
            "spans",
            in_frames,
            starts,
            starts + read_times(table, roles.index("duration"), may_be_blank=True, start=column),
        )
    if "end" in roles:
        ends = read_times(table, roles.index("end"), may_be_blank=True, start=column)
        return "spans", in_frames, starts, ends
    return "spans" if "start" in roles else "points", in_frames, starts, unknown


def _with_ends(rows: LabelRows) -> LabelRows:
    """Give an end to rows that have none, and refuse rows that run backwards or overlap."""
    form, ends, steps = rows.form, rows.ends, np.diff(rows.starts)
    if np.isnan(ends).all():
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
    kept = np.array([name != "" for name in rows.names])[rows.codes] & (ends != rows.starts)
    if not kept.any():
        kept[-1] = True
    fields = {name: getattr(rows, name)[kept] for name in ("starts", "ends", "codes", "lines")}
    following = np.r_[fields["starts"][1:], np.inf]
    fields["ends"] = np.where(np.isnan(fields["ends"]), following, fields["ends"])
    rows = replace(rows, **fields)
    if (overlaps := np.flatnonzero(rows.starts[1:] < rows.ends[:-1] - 1e-6)).size:
        raise rows.fault(
            overlaps[0] + 1, f"the row overlaps line {rows.lines[overlaps[0]]}. Correct its times."
        )
    return rows
