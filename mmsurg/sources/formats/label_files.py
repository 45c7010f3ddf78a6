"""Label and prediction files: the role of each sheet, and which rows belong to which video."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from mmsurg.collector import collector_paused
from mmsurg.errors import UserError, listing
from mmsurg.files import cached_while_unchanged
from mmsurg.sources.formats.column_roles import holds_numbers, named_columns, with_role
from mmsurg.sources.formats.column_titles import read_title
from mmsurg.sources.formats.exported_labels import read_exported
from mmsurg.sources.formats.exports import read_export
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.formats.label_table import (
    LabelTable,
    facts_of,
    read_label_table,
    video_key,
    video_name,
    videos_of,
)
from mmsurg.sources.formats.label_tracks import Tracks
from mmsurg.sources.formats.phase_columns import has_phase_starts
from mmsurg.sources.formats.read_options import NO_OPTIONS, ReadOptions, title_key
from mmsurg.sources.formats.split_files import SUBSETS, subset_list_name, subset_name
from mmsurg.sources.formats.tables import TABLE_SUFFIXES, Table, is_notes, name_key, read_sheets

__all__ = ["Sheet", "read_label_file", "read_sheet", "read_track", "video_key", "video_name"]

# A file of this name is for the videos that it names, even if that is one.
_SHEET_NAMES = {"labels", "phases", "steps", "annotations", "predictions", "train", "val", "test"}


@dataclass
class Sheet(LabelTable):
    """What a file says of each video, by its name there. "" is the video that names the file.

    It has these fields besides those of `LabelTable`.

    Args:
        patient_tables: A workbook's sheets that list patients and hold no labels.
        names: The name in `videos` of each `video_key`.
        classes: The classes of each track in order, if the file lists them.
        variables: What an annotation tool's file says of each whole video, by title.
        inner_name: How a table for one video names it.
    """

    patient_tables: list[Table] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    classes: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, dict[str, str]] = field(default_factory=dict)
    inner_name: str = ""

    def name_of(self, video: str) -> str | None:
        """How this file names `video`, or None if it has no rows for it."""
        return "" if "" in self.videos else self.names.get(video_key(video))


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
        raise UserError(f"{file} {wanted}. It names {listing(sheet.videos) or 'none'}.")
    if isinstance(tracks := sheet.videos[name], UserError):
        raise UserError(*tracks.args)
    return tracks


@cached_while_unchanged
def read_sheet(file: Path) -> Sheet:
    return read_labels(file, NO_OPTIONS)


@collector_paused()
def read_labels(path: Path, options: ReadOptions) -> Sheet:
    """A table, a workbook, or an annotation tool's file or folder.

    A column of videos, or a workbook's sheet for each, puts several videos in one file.
    """
    sheet = Sheet()
    if (export := read_export(path, options.fps)) is not None:
        _add(sheet, read_exported(export, options), path)
        sheet.classes, sheet.variables = export.classes, export.variables
    elif path.suffix.lower() in (*TABLE_SUFFIXES, ""):
        _add_sheets(sheet, path, options)
    else:
        raise UserError(f"{path}: no label format that is read. Save it as .csv or .xlsx.")
    is_for_several = name_key(path.stem) in _SHEET_NAMES or subset_list_name(path) or path.is_dir()
    if len(sheet.videos) != 1 or is_for_several:
        return sheet
    ((name, tracks),) = sheet.videos.items()
    return replace(
        sheet,
        videos={"": tracks},
        patients={"": sheet.patients[name]} if name in sheet.patients else {},
        subsets={"": sheet.subsets[name]} if name in sheet.subsets else {},
        names={"": ""},
        variables={"": sheet.variables.get(name, {})},
        inner_name="" if export else name,
    )


def _add_sheets(sheet: Sheet, file: Path, options: ReadOptions) -> None:
    def is_given(cells: list[str]) -> bool:
        return any(map(options.role_of, cells))

    tables = read_sheets(file, is_given, _names_times, _names_columns)
    tables = {title: replace(table, options=options) for title, table in tables.items()}
    kinds = {title: _kind_of(title, table) for title, table in tables.items()}
    if "labels" not in kinds.values():
        if "facts" in kinds.values():
            raise UserError(
                f"{file}: no column of times. Name them start,end or, if this is the table of "
                f"patients, call it patients{file.suffix}."
            )
        kinds = dict.fromkeys(kinds, "labels")
    # A sheet is named after its video, unless it is the only one or is named after a track.
    of_labels = [title for title, kind in kinds.items() if kind == "labels"]
    for title in of_labels:
        found = read_label_table(tables[title], title if of_labels[1:] else "")
        is_video = len(of_labels) > 1 and read_title(title).role != "label"
        if len(tables) > 1:
            found.readings = [f"Sheet {title}: {reading}" for reading in found.readings]
        _add(sheet, found, file, title if is_video else "")
    for title, table in tables.items():
        if kinds[title] == "facts":
            _add_facts(sheet, title, table)
        elif kinds[title] != "labels":
            named = {*map(video_key, table.cells())} & sheet.names.keys()
            if kinds[title] == "text" and (len(named) > 1 or subset_name(title) in SUBSETS):
                raise table.fault(
                    0,
                    "the sheet lists the videos. Give it the header video,patient or video,split "
                    'or, if it says nothing that is needed, call the sheet "notes".',
                )
            sheet.readings.append(f"Sheet {title} is not read (notes).")


def _kind_of(title: str, table: Table) -> str:
    """Whether a sheet holds "labels", "facts" about whole videos, or "notes" or other "text"."""
    roles = [read_title(cell).role for cell in table.header]
    if not _names_times(table.header):
        is_notes_sheet = is_notes(title)
        if "video" in roles and {"patient", "split"} & {*roles}:
            return "labels" if not is_notes_sheet and has_phase_starts(table) else "facts"
        if is_notes_sheet:
            return "notes"
        if table.sheet and "label" not in roles:
            columns = [{cell.strip() for cell in cells} - {""} for cells in table.columns]
            # A label for each frame repeats itself, and a text does not.
            is_list = len(columns) == 1 and 4 * len(columns[0]) < len(table.lines)
            return "labels" if is_list or any(map(holds_numbers, columns)) else "text"
    return "labels"


def _add_facts(sheet: Sheet, title: str, table: Table) -> None:
    columns = named_columns(table)
    if with_role(columns, "patient"):
        sheet.patient_tables.append(table)
    found = facts_of(table, with_role(columns, "split"), *videos_of(table, columns))
    for name, subset in found.subsets.items():
        name = sheet.names.get(video_key(name), name)
        if sheet.subsets.setdefault(name, subset) != subset:
            raise table.fault(0, f"{name} is in two subsets. Keep it in one.")
    read = listing(table.describe(c.index) for c in with_role(columns, "patient", "split"))
    sheet.readings.append(f"Sheet {title} gives each video's {read}, and holds no labels.")


def _add(sheet: Sheet, found: LabelTable, file: Path, default: str = "") -> None:
    """One video's tracks may be on several sheets, such as one of phases and one of tools."""
    sheet.readings += found.readings
    sheet.titles |= {*map(title_key, found.titles)}
    for own, tracks in found.videos.items():
        name = sheet.names.setdefault(video_key(own or default), own or default)
        earlier = sheet.videos.get(name, {})
        if isinstance(earlier, UserError) or isinstance(tracks, UserError):
            sheet.videos[name] = earlier if isinstance(earlier, UserError) else tracks
        elif twice := [track for track in tracks if track in earlier]:
            text = f"the {twice[0]} of {name or 'the video'} is on another sheet too. Keep one."
            raise tracks[twice[0]].fault(0, text)
        else:
            sheet.videos[name] = earlier | tracks
        for facts, more in ((sheet.patients, found.patients), (sheet.subsets, found.subsets)):
            if own in more and facts.setdefault(name, more[own]) != more[own]:
                raise UserError(f"{file}: two sheets differ on {name}'s patient or subset.")
    if "" in sheet.videos and len(sheet.videos) > 1:
        raise UserError(f"{file}: some rows name no video, and others do. Add a column of videos.")


def _names_times(cells: list[str]) -> bool:
    return any(read_title(cell).role in ("start", "end", "time") for cell in cells)


def _names_columns(cells: list[str]) -> bool:
    """For a header with no times."""
    roles = [read_title(cell).role for cell in cells]
    if len(cells) == 1:
        return roles == ["label"] or name_key(cells[0]) in ("name", "id")
    return sum(map(bool, roles)) > 1
