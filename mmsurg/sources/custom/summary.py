"""Sentences that say how a custom dataset was read. `mmsurg check` and training print them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mmsurg.errors import listing
from mmsurg.sources.custom.folder import Folder
from mmsurg.sources.custom.labels import Labels
from mmsurg.sources.custom.recordings import PictureFolder
from mmsurg.sources.formats.column_titles import read_title
from mmsurg.sources.formats.label_files import video_key
from mmsurg.sources.formats.label_tracks import DEFAULT_TRACK
from mmsurg.sources.formats.patient_tables import patient_columns
from mmsurg.sources.formats.tables import Table


def describe_labels(labels: Labels) -> Iterator[str]:
    folder, files_by_reading = labels.folder, dict[str, list[Path]]()
    for file, sheet in labels.sheets.items():
        for sentence in sheet.readings:
            files_by_reading.setdefault(sentence, []).append(file)
    for sentence, files in files_by_reading.items():
        yield f"{folder.names(files, 3)}: {sentence}"
    for track, classes in labels.classes.items():
        yield f"The {track} classes: {listing(classes.names, 60)}."
        if without := [video for video in labels.files if track not in labels.tracks_of(video)]:
            yield f"There are no {track} labels for {listing(without)}."
    if labels.phase_track != DEFAULT_TRACK:
        yield f"No track is called phase, so {labels.phase_track} serves as the phase."
    used = {file for track in labels.classes for file in labels.list_files(track)}
    if unused := [file for file in folder.classes if file not in used]:
        yield f"No track has the name of the class list {folder.names(unused)}, so it is not used."
    if folder.skipped:
        yield f"Not read, as they hold no labels: {folder.names(folder.skipped)}."


def describe_pictures(
    folder: Folder, pictures: PictureFolder, names: Mapping[str, str]
) -> Iterator[str]:
    """`names` has each video's name among the `pictures`."""
    if by_number := [f"{v} is {n}" for v, n in names.items() if video_key(v) != video_key(n)]:
        yield f"In {pictures.path.name}/, by their numbers: {listing(by_number)}."
    used = {*map(video_key, names.values())}
    unused = [paths[0] for key, paths in pictures.entries.items() if key not in used]
    if unused := [path for path in unused if pictures.path != folder.base or path.is_file()]:
        yield (
            f"No labels name {listing(path.name for path in unused)}, so they are not used. Parts "
            "of one operation go in a folder that is named after it."
        )


def describe_patients(
    folder: Folder, tables: Sequence[Table], patients: Mapping[str, str]
) -> Iterator[str]:
    for table in tables:
        video, patient = (table.header[column] for column in patient_columns(table))
        yield f"{folder.names([table.file])}: {video!r} is the video, and {patient!r} its patient."
        others = [t for t in table.header if t not in (video, patient)]
        if others := [title for title in others if read_title(title).role != "split"]:
            yield f"{folder.names([table.file])}: no patient is read from {listing(others)}."
    if tables or any(video_id != patient for video_id, patient in patients.items()):
        yield f"The {len(patients)} videos show {len({*patients.values()})} patients."
    else:
        yield "With no patients.csv or patient column, each video counts as a patient of its own."
