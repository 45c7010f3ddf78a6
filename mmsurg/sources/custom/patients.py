"""Which of a custom dataset's videos show the same patient."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.sources.custom.labels import Labels
from mmsurg.sources.formats.column_titles import read_title
from mmsurg.sources.formats.label_files import read_sheet, video_key
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows, label_key
from mmsurg.sources.formats.label_tracks import DEFAULT_TRACK
from mmsurg.sources.formats.patient_tables import (
    SUBJECT_KEYS,
    is_patient_table,
    patient_key,
    patient_rows,
    read_patient_tables,
)
from mmsurg.sources.formats.presence import PresenceRows
from mmsurg.sources.formats.split_files import unknown_split_cells
from mmsurg.sources.formats.tables import TABLE_SUFFIXES, Table, name_key


def patient_tables(labels: Labels) -> list[Table]:
    """All of them: files of their own, splits with a patient column, and sheets of workbooks."""
    splits = (file for file in labels.folder.splits if file.suffix.lower() in TABLE_SUFFIXES)
    files = [*labels.folder.patients, *filter(is_patient_table, splits)]
    tables = [table for file in files for table in read_patient_tables(file)]
    return tables + [table for sheet in labels.sheets.values() for table in sheet.patient_tables]


def patients_by_video(
    labels: Labels, tables: Sequence[Table], normalise_id: Callable[[str], str]
) -> dict[str, str]:
    """From the `tables`, or else from the labels' patient column, or else one for each video.

    Every split rests on this, so it first refuses the files and columns that could name patients
    in a way that is not understood.
    """
    labels.folder.require_known()
    for files in labels.folder.labels.values():
        # Until it can be read, nothing is known of its videos and their patients.
        for file in files:
            read_sheet(file)
    readable = {}
    for video_id in labels.files:
        # A faulty file stops the run too, but `check` lists it with the faults of the others.
        with suppress(UserError):
            readable[video_id] = labels.tracks_of(video_id)
    listed = {DEFAULT_TRACK, "step", *(file.stem.lower() for file in labels.folder.classes)}
    noted: dict[str, str] = {}
    for name, values in _columns_about_videos(readable, listed).items():
        if name_key(name) not in SUBJECT_KEYS:
            raise readable[next(iter(values))][name].fault(
                0,
                f"the column {name!r} has one value for each video. If it names the patient, call "
                'it "patient"; if the subset, "split"; and else "notes". If it is a label after '
                f"all, list its classes in classes/{name}.txt.",
            )
        noted = {video_id: patient_key(value) for video_id, value in values.items()}
    for video_id, file, sheet, name in labels.places():
        if (patient := sheet.patients.get(name)) and noted.setdefault(video_id, patient) != patient:
            raise UserError(f"{file}: {video_id} has another patient in another file. Correct one.")
    if tables:
        return _from_tables(tables, list(readable), noted, normalise_id, labels.files)
    if noted and (missing := [video_id for video_id in readable if video_id not in noted]):
        raise UserError(
            f"{next(iter(labels.files[missing[0]].values()))}: no patient for {listing(missing)}, "
            "though other videos have one. Add a patient column, or list all in patients.csv."
        )
    if not noted:
        _refuse_variables_that_group_videos(labels)
    return {video: f"patient {noted[video]}" if video in noted else video for video in labels.files}


def _from_tables(
    tables: Sequence[Table],
    needed: Sequence[str],
    noted: Mapping[str, str],
    normalise_id: Callable[[str], str],
    videos: Iterable[str],
) -> dict[str, str]:
    patients: dict[str, str] = {}
    table_of: dict[str, Table] = {}
    for table in tables:
        for row, video, patient in patient_rows(table):
            other = table_of.setdefault(video_id := normalise_id(video), table)
            if patients.setdefault(video_id, patient) != patient:
                place = "above" if other is table else f"in {other.file}"
                raise table.fault(row, f"{video} has another patient {place}. Keep one of the two.")
    if missing := [video_id for video_id in needed if video_id not in patients]:
        raise UserError(f"{tables[0].file}: no patient for {listing(missing)}. Add a row for each.")
    first_of: dict[str, str] = {}
    for video_id in filter(noted.__contains__, needed):
        if patients[first := first_of.setdefault(noted[video_id], video_id)] != patients[video_id]:
            raise UserError(
                f"{table_of[video_id].file}: {first} and {video_id} have two patients here, and "
                "one in the labels' patient column. Correct one of them."
            )
    return {video_id: patients.get(video_id, video_id) for video_id in videos}


def _columns_about_videos(
    videos: Mapping[str, Mapping[str, LabelRows]], labels: set[str]
) -> dict[str, dict[str, str]]:
    """Each video's value in the columns that differ between videos, but never within one.

    Such a column may be the patient, whatever its title. `labels` are known not to be.
    """
    labels, values = set(labels), dict[str, dict[str, str]]()
    for video_id, tracks in videos.items():
        columns = {name: r for name, r in tracks.items() if not isinstance(r, PresenceRows)}
        for name, rows in columns.items():
            keys = {label_key(label) for label in rows.names if label.lower() not in NO_LABEL}
            beside = (r for r in tracks.values() if r is not rows and r.file == rows.file)
            # What is said of a whole video is in its first row.
            if len(keys) > 1 or not any(r.starts[0] >= rows.starts[0] for r in beside):
                labels.add(name)
            elif keys:
                values.setdefault(name, {})[video_id] = keys.pop()
    return {n: own for n, own in values.items() if n not in labels and len({*own.values()}) > 1}


def _refuse_variables_that_group_videos(labels: Labels) -> None:
    """What is said of whole videos may be the patient, if its meaning is unknown and some share it.

    That is an annotation tool's variable, a further column of a split, or a case that is named
    inside the files of single videos.
    """
    videos: dict[str, dict[str, dict[str, Path]]] = {}

    def add(title: str, value: str, video_id: str, file: Path) -> None:
        videos.setdefault(title, {}).setdefault(patient_key(value), {})[video_id] = file

    for video_id, file, sheet, name in labels.places():
        add("name inside their files", video_key(sheet.inner_name), video_id, file)
        for title, value in sheet.variables.get(name, {}).items():
            if not read_title(title).role:
                add(repr(title), value, video_id, file)
    for file in labels.folder.splits:
        for title, video, value in unknown_split_cells(file):
            add(repr(title), value, video, file)
    for title, groups in videos.items():
        shared = [files for value, files in groups.items() if value and len(files) > 1]
        if shared and len(groups) > 1:
            raise UserError(
                f"{next(iter(shared[0].values()))}: {listing(shared[0])} have the same {title}, "
                "which could name their patient. List each video's patient in patients.csv."
            )
