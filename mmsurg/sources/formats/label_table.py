"""One table of labels: its videos, what it says of each, and how every column was read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.sources.formats.captions import captions_of, facts_in, require_no_labels_outside
from mmsurg.sources.formats.column_roles import (
    Column,
    name_the_rest,
    named_columns,
    with_role,
)
from mmsurg.sources.formats.label_rows import is_blank
from mmsurg.sources.formats.label_tracks import (
    DEFAULT_TRACK,
    Track,
    Tracks,
    read_tracks,
    video_tracks,
)
from mmsurg.sources.formats.patient_tables import patient_key
from mmsurg.sources.formats.phase_columns import has_phase_columns, read_phase_columns
from mmsurg.sources.formats.row_times import RowTimes, read_row_times
from mmsurg.sources.formats.split_files import LEFT_OUT, SUBSETS, subset_list_name, subset_name
from mmsurg.sources.formats.tables import Table
from mmsurg.sources.layout import file_key


@dataclass
class LabelTable:
    """What a table says of each video, by its name there, which is "" if it names none.

    Args:
        videos: Each video's tracks, or what is wrong with its rows.
        patients: From a column of patients or a caption, if there is one.
        subsets: "train", "val", "test" or "excluded", from a split column or a caption.
        readings: Sentences that say how each sheet and column was read.
        titles: All that `--column` can name.
    """

    videos: dict[str, Tracks | UserError] = field(default_factory=dict)
    patients: dict[str, str] = field(default_factory=dict)
    subsets: dict[str, str] = field(default_factory=dict)
    readings: list[str] = field(default_factory=list)
    titles: set[str] = field(default_factory=set)


def video_name(text: str) -> str:
    """Without a folder or a video's suffix."""
    path = Path(text.strip().replace("\\", "/"))
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name


def video_key(text: str) -> str:
    return file_key(video_name(text))


def read_label_table(table: Table, sheet_name: str = "") -> LabelTable:
    """Give every column a role, or refuse the table. Give `sheet_name` for one of several."""
    require_no_labels_outside(table)
    columns = named_columns(table)
    names, videos = videos_of(table, columns)
    if has_phase_columns(table, columns, videos):
        rows, times, row_videos = read_phase_columns(table, columns, videos)
        tracks = {DEFAULT_TRACK: Track.of(rows, rows.columns[0], "", may_overlap=False)}
    else:
        name_the_rest(table, columns, videos)
        rows, times, row_videos = table, read_row_times(table, columns, videos), videos
        tracks = read_tracks(table, columns, times.has_ends)

    found = facts_of(table, columns, names, videos)
    for name, own in zip(names, rows_by_video(row_videos), strict=True):
        found.videos[name] = tracks_or_fault(rows, times, tracks, own)
    found.readings = [f"{table.describe(column.index)} {column.reading}." for column in columns]
    found.titles = {*table.header, *(str(column.index + 1) for column in columns)}
    if times.form == "list":
        found.readings.append("With no column of times, the rows are frames or seconds, in order.")
    if others := [line for line, _ in table.other_rows]:
        found.readings.append(f"Titles, comments or totals: line {listing(others, 5)}.")
    _add_captions(found, table, sheet_name)
    if absent := sorted({*rows.lines[np.isnan(times.starts)].tolist()}):
        found.readings.append(f"Phases with no times did not happen: line {listing(absent, 5)}.")
    return found


def _add_captions(found: LabelTable, table: Table, sheet_name: str) -> None:
    """Without a column for it, a title or a name may give a video's patient or subset."""
    captions = [*captions_of(table)] if len(found.videos) == 1 else [table.file.stem]
    if "" not in found.videos:
        captions += [sheet_name, *(subset_list_name(table.file) or ())[:1]]
    folders = {name: re.split(r"[/\\]", name)[:-1] for name in found.videos}
    # A folder that holds all of the videos says nothing of any.
    common = set.intersection(*map(set, folders.values()))
    for role, facts in (("patient", found.patients), ("split", found.subsets)):
        if not facts:
            for name, own in folders.items():
                texts = [*captions, *(folder for folder in own if folder not in common)]
                if value := dict(facts_in(texts)).get(role):
                    facts[name] = value
            if facts:
                found.readings.append(f"A title, or a sheet's or a path's name, gives the {role}.")


def tracks_or_fault(
    table: Table, times: RowTimes, tracks: dict[str, Track], own: np.ndarray
) -> Tracks | UserError:
    """A fault is kept for later, so that `mmsurg check` can list that of every video."""
    try:
        return video_tracks(table, times, tracks, own)
    except UserError as error:
        return error.with_traceback(None)


def videos_of(table: Table, columns: Sequence[Column]) -> tuple[list[str], np.ndarray]:
    """The names, and each row's index in them. A blank repeats the name above, as merging does."""
    if not (named := with_role(columns, "video")):
        return [""], np.zeros(len(table.lines), int)
    cells, named[0].reading = table.columns[named[0].index], "is the video"
    keys = {cell: video_key(cell) for cell in {*cells}}
    if not keys[cells[0]]:
        raise table.fault(0, "the row names no video. Fill it in.")
    firsts: dict[str, tuple[int, str]] = {}
    videos, key = [], ""
    for row, cell in enumerate(cells):
        if (key := keys[cell] or key) not in firsts:
            firsts[key] = len(firsts), table.value(cells, row, "video")
        videos.append(firsts[key][0])
    return [name for _, name in firsts.values()], np.array(videos)


def rows_by_video(videos: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(videos, kind="stable"), np.cumsum(np.bincount(videos))[:-1])


def facts_of(
    table: Table, columns: Sequence[Column], names: list[str], videos: np.ndarray
) -> LabelTable:
    """Each video's patient and subset. One of its rows is enough to give them."""
    found = LabelTable()
    for column in with_role(columns, "patient", "split"):
        cells, is_patient = table.columns[column.index], column.role == "patient"
        column.reading = "is the patient" if is_patient else "is the subset"
        facts = found.patients if is_patient else found.subsets
        what = "patient" if is_patient else "subset"
        for name, own in zip(names, rows_by_video(videos), strict=True):
            rows = {cells[row]: row for row in own[::-1].tolist()}
            values = {
                patient_key(table.value(cells, row, what))
                if is_patient
                else _subset(table, column, row)
                for row in rows.values()
            } - {""}
            if len(values) > 1 or (is_patient and not values):
                raise table.fault(
                    own[0], f"{name or 'the video'} needs one {what}. Correct that column."
                )
            if values:
                facts[name] = values.pop()
    return found


def _subset(table: Table, column: Column, row: int) -> str:
    cell = table.columns[column.index][row].strip()
    if subset_name(cell) in SUBSETS:
        return subset_name(cell)
    if cell.lower() in LEFT_OUT or is_blank(cell):
        return "excluded" if cell else ""
    raise table.unclear(
        row,
        f"{cell[:40]!r} is no subset. Write train, val, test or excluded. To leave the column "
        "out, run:",
        [("ignore", table.reference(column.index))],
    )
