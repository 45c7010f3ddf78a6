"""Label and prediction files: a row for each frame, or `start,end,label` rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.files import cached_while_unchanged
from mmsurg.media.images import IMAGE_NAME
from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.sources.column_titles import cells_of, role_of
from mmsurg.sources.label_rows import LabelRows
from mmsurg.sources.layout import file_key
from mmsurg.sources.patient_tables import is_patient_header, patient_key
from mmsurg.sources.tables import Table, is_number, name_key, read_tables, words
from mmsurg.sources.time_columns import read_times

DEFAULT_TRACK = "phase"
# Starts the name of a track of predictions, in a file that has other labels too.
PREDICTED = "predicted_"
_PLAIN_LABEL = {"label", "labels", "class", "name", "id"}
_FILLERS = {*_PLAIN_LABEL, "surgical", "operative"}
_PREDICTED = {"prediction", "predictions", "predicted", "pred"}
_MOST_FPS = 60
# A sheet of this name is for the videos that it names, even if that is one.
_SHEET_NAMES = {"labels", "phases", "steps", "annotations", "predictions"}
Tracks = dict[str, LabelRows]


class Sheet(NamedTuple):
    """Each video's tracks or fault, and any patients. "" is the video that names the file."""

    videos: dict[str, Tracks | UserError]
    patients: dict[str, str]
    patient_tables: list[Table]


def video_name(text: str) -> str:
    """Without a folder or a video's suffix."""
    path = Path(text.strip().replace("\\", "/"))
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name


def video_key(text: str) -> str:
    return file_key(video_name(text))


def read_track(file: Path, *wanted: str, video: str = "") -> LabelRows:
    """The first of the `wanted` tracks that the file has or, if it has one only, that one."""
    tracks = read_label_file(file, video)
    if found := [tracks[track] for track in wanted if track in tracks]:
        return found[0]
    if len(tracks) > 1:
        raise UserError(f"{file}: which of {listing(tracks)} is the {wanted[0]}? Name it so.")
    return next(iter(tracks.values()))


def read_label_file(file: Path, video: str = "") -> Tracks:
    """The tracks, named by the header. A column called "label", or nothing, is "phase".

    `video` picks the rows from a file that is for several.
    """
    videos = read_sheet(file).videos
    own = (tracks for name, tracks in videos.items() if video_key(name) in ("", video_key(video)))
    if (tracks := next(own, None)) is None:
        wanted = f"has no rows for {video}" if video else "is for several videos, not for one"
        raise UserError(f"{file} {wanted}. It names {listing(videos)}.")
    if isinstance(tracks, UserError):
        raise UserError(*tracks.args)
    return tracks


@cached_while_unchanged
def read_sheet(file: Path) -> Sheet:
    """A column of videos, or a workbook's sheet for each, puts several videos in one file."""
    tables = read_tables(file, _is_header, titles="start,end,label or frame,label")
    of_labels = {title: t for title, t in tables.items() if not _lists_patients(t.header)}
    if not of_labels:
        raise UserError(
            f"{file}: no column of times. Name them start,end or, if this is the table of "
            f"patients, call it patients{file.suffix}."
        )
    sheet = Sheet({}, {}, [table for title, table in tables.items() if title not in of_labels])
    for title, table in of_labels.items():
        for name, rows in _by_video(_without_row_numbers(table), title * (len(of_labels) > 1)):
            if video_key(name) in map(video_key, sheet.videos):
                raise rows.fault(0, f"{name} is on another sheet too. Keep one.")
            try:
                sheet.videos[name] = _tracks(rows)
            except UserError as error:
                sheet.videos[name] = error.with_traceback(None)
            if cells := cells_of(rows, "patient"):
                patients = {*map(patient_key, {*cells})} - {""}
                if len(patients) != 1:
                    raise rows.fault(
                        0, f"{name or 'the video'} needs one patient. Correct that column."
                    )
                sheet.patients[name] = patients.pop()
    if len(sheet.videos) > 1 or name_key(file.stem) in _SHEET_NAMES:
        return sheet
    ((name, tracks),) = sheet.videos.items()
    return sheet._replace(
        videos={"": tracks}, patients={"": sheet.patients[name]} if sheet.patients else {}
    )


def _by_video(table: Table, default: str) -> list[tuple[str, Table]]:
    """A blank name repeats the one above, as merged cells do."""
    names = cells_of(table, "video")
    # A column of each frame's picture is no column of videos.
    if not any(map(str.strip, names)) or IMAGE_NAME.fullmatch(names[0].strip()):
        return [(default, table)]
    rows: dict[str, list[int]] = {}
    keys, key = {name: video_key(name) for name in {*names}}, ""
    for row, name in enumerate(names):
        if not (key := keys[name] or key):
            raise table.fault(row, "the row names no video. Fill it in.")
        rows.setdefault(key, []).append(row)
    return [(names[own[0]].strip(), table.rows(own)) for own in rows.values()]


def _tracks(table: Table) -> Tracks:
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


def _is_header(cells: list[str]) -> bool:
    if len(cells) == 1:
        return name_key(cells[0]) in {*_PLAIN_LABEL, *_PREDICTED, DEFAULT_TRACK, "step"}
    return _has_times(cells) or is_patient_header(cells)


def _has_times(header: list[str]) -> bool:
    return any(role_of(title) in ("start", "point") and len(words(title)) <= 5 for title in header)


def _lists_patients(header: list[str]) -> bool:
    return is_patient_header(header) and not _has_times(header)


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
