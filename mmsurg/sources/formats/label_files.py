"""Label and prediction files, and which of their rows belong to which video."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mmsurg.errors import UserError, listing
from mmsurg.files import cached_while_unchanged
from mmsurg.media.images import IMAGE_NAME
from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.sources.formats.column_titles import cells_of, role_of
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.formats.label_tracks import LABEL_TITLES, Tracks, tracks_of
from mmsurg.sources.formats.patient_tables import is_patient_header, patient_key
from mmsurg.sources.formats.split_files import SUBSETS, subset_name
from mmsurg.sources.formats.tables import Table, is_number, name_key, read_tables, words
from mmsurg.sources.layout import file_key

# A sheet of this name is for the videos that it names, even if that is one.
_SHEET_NAMES = {"labels", "phases", "steps", "annotations", "predictions"}


class Sheet(NamedTuple):
    """What a file says of each video, by its name there. "" is the video that names the file.

    Args:
        videos: Each video's tracks, or what is wrong with its rows.
        patients: From a column of patients, if there is one.
        patient_tables: A workbook's sheets that list patients and hold no labels.
        subsets: "train", "val", "test" or "excluded", from a split column, if there is one.
        names: The name in `videos` of each `video_key`.
        readings: Sentences that say how each sheet and column was read.
    """

    videos: dict[str, Tracks | UserError]
    patients: dict[str, str]
    patient_tables: list[Table]
    subsets: dict[str, str]
    names: dict[str, str]
    readings: list[str]

    def name_of(self, video: str) -> str | None:
        """How this file names `video`, or None if it has no rows for it."""
        return "" if "" in self.videos else self.names.get(video_key(video))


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
    sheet = read_sheet(file)
    if (name := sheet.name_of(video)) is None:
        wanted = f"has no rows for {video}" if video else "is for several videos, not for one"
        raise UserError(f"{file} {wanted}. It names {listing(sheet.videos)}.")
    if isinstance(tracks := sheet.videos[name], UserError):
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
    others = [table for title, table in tables.items() if title not in of_labels]
    sheet = Sheet({}, {}, others, {}, {}, [])
    for title, table in of_labels.items():
        for name, rows in _by_video(_without_row_numbers(table), title * (len(of_labels) > 1)):
            if sheet.names.setdefault(video_key(name), name) in sheet.videos:
                raise rows.fault(0, f"{name} is on another sheet too. Keep one.")
            try:
                sheet.videos[name] = tracks_of(rows)
            except UserError as error:
                sheet.videos[name] = error.with_traceback(None)
            for cell in {*cells_of(rows, "split")} - {""}:
                subset = subset_name(cell) if subset_name(cell) in SUBSETS else "excluded"
                if sheet.subsets.setdefault(name, subset) != subset:
                    raise rows.fault(0, f"{name or 'the video'} is in two subsets. Keep one.")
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
        videos={"": tracks},
        patients={"": sheet.patients[name]} if sheet.patients else {},
        subsets={"": sheet.subsets[name]} if sheet.subsets else {},
        names={"": ""},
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


def _without_row_numbers(table: Table) -> Table:
    """pandas and R write them in a first column with no title."""
    is_counted = table.header and not table.header[0] and is_number(table.columns[0][0])
    return (
        replace(table, header=table.header[1:], columns=table.columns[1:]) if is_counted else table
    )


def _is_header(cells: list[str]) -> bool:
    if len(cells) == 1:
        return name_key(cells[0]) in LABEL_TITLES
    return _has_times(cells) or is_patient_header(cells)


def _has_times(header: list[str]) -> bool:
    return any(role_of(title) in ("start", "point") and len(words(title)) <= 5 for title in header)


def _lists_patients(header: list[str]) -> bool:
    return is_patient_header(header) and not _has_times(header)
