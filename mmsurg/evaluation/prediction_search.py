"""Which file holds each video's predictions, and what the folder's other files are."""

import filecmp
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.evaluation.prediction_files import ABOUT_FILE, SCORES_FILE
from mmsurg.evaluation.prediction_rows import has_prediction_column, is_mstcn_result
from mmsurg.evaluation.results import RESULTS_FILE
from mmsurg.output_folder import EARLIER
from mmsurg.sources import Source
from mmsurg.sources.formats.label_files import read_sheet
from mmsurg.sources.formats.tables import TABLE_SUFFIXES
from mmsurg.sources.layout import visible

_SUFFIX = re.compile(r"[ _.-](annotations?|phases?|pred(ictions?|icted)?|results?|steps?)$", re.I)
# `mmsurg predict` writes these beside each CSV.
_COMPANIONS = (".json", ".srt", ".html")
# A file, and its spelling of the video's name.
Place = tuple[Path, str]


def find_predictions(
    source: Source, ids: Sequence[str], folder: Path
) -> tuple[dict[str, Place], list[str]]:
    """Each video's place, and notes that name every other file. `folder` may be one file."""
    found, unused = _sort_entries(source, folder)
    labels = _labels_among(source, found)
    files = {}
    for video_id in ids:
        own = [place for place in found.get(video_id, ()) if place not in labels]
        if len(own) > 1:
            raise UserError(f"{listing(file for file, _ in own)} are all for {video_id}. Keep one.")
        if own:
            files[video_id] = own[0]
    notes = [f"{reason}: {listing(names)}." for reason, names in unused.items()]
    if labels:
        names = sorted({file.name for file, _ in labels})
        notes.append(f"These are labels, not predictions: {listing(names)}.")
    if missing := [video_id for video_id in ids if video_id not in files]:
        advice = "Add them or, to score some videos only, give --subset test (and --split)."
        raise UserError(
            " ".join([f"{folder}: no predictions for {listing(missing)}.", advice, *notes])
        )

    if others := [video_id for video_id in found if video_id not in files]:
        notes.append(f"Not in the subset, so not scored: {listing(others)}.")
    if copies := [key for key, place in files.items() if _is_copy(source, key, place)]:
        notes.append(f"The predictions of {listing(copies)} are exact copies of their label files.")
    return files, notes


def _sort_entries(
    source: Source, folder: Path
) -> tuple[dict[str, list[Place]], dict[str, list[str]]]:
    """The places of each labelled video, and the other entries by why they are unused."""
    stems = Counter(file.stem.lower() for file in source.label_files.values())
    by_name = {
        file.stem.lower(): video_id
        for video_id, file in source.label_files.items()
        if stems[file.stem.lower()] == 1
    }
    found: dict[str, list[Place]] = {}
    unused: dict[str, list[str]] = {}
    for file in [folder] if folder.is_file() else visible(folder):
        is_table = file.suffix.lower() in TABLE_SUFFIXES and file.is_file()
        is_result = is_mstcn_result(file)
        if not (is_table or is_result):
            if not _is_companion(file):
                reason = "Not read, since they are neither tables nor MS-TCN's results"
                unused.setdefault(reason, []).append(file.name)
            continue
        # MS-TCN's results have no suffix, and a video's name may have a dot.
        video_id = _video_named(source, by_name, file.stem if is_table else file.name)
        if video_id:
            found.setdefault(video_id, []).append((file, video_id))
            continue
        try:
            names = [""] if is_result else list(read_sheet(file).videos)
        except UserError as error:
            if file == folder:
                raise
            reason = f"Named after no labelled video, and no sheet of predictions ({error})"
            unused.setdefault(reason, []).append(file.name)
            continue
        for name in names:
            if name and source.normalise_id(name) in source.label_files:
                found.setdefault(source.normalise_id(name), []).append((file, name))
            else:
                entry = f"{name} in {file.name}" if name else file.name
                unused.setdefault("No labels for these, so not scored", []).append(entry)
    return found, unused


def _is_companion(entry: Path) -> bool:
    """Whether it is one of the other things that mmsurg writes beside its predictions."""
    if entry.is_dir():
        return entry.name.startswith(EARLIER)
    is_beside_table = entry.suffix in _COMPANIONS and entry.with_suffix(".csv").is_file()
    return is_beside_table or entry.name in (ABOUT_FILE, SCORES_FILE, RESULTS_FILE)


def _video_named(source: Source, by_name: Mapping[str, str], stem: str) -> str | None:
    names = [stem]
    while (shorter := _SUFFIX.sub("", names[-1])) != names[-1]:
        names.append(shorter)
    known = [*map(source.normalise_id, names), *(by_name.get(name.lower()) for name in names)]
    return next((name for name in known if name in source.label_files), None)


def _labels_among(source: Source, found: Mapping[str, list[Place]]) -> set[Place]:
    """The label files themselves, which would score 100%, and copies in a folder that has both."""
    copies = {
        place: video_id
        for video_id, places in found.items()
        for place in places
        if _is_copy(source, video_id, place)
    }
    if any(found[video_id][1:] for video_id in copies.values()):
        return set(copies)
    return {place for place, key in copies.items() if place[0].samefile(source.label_files[key])}


def _is_copy(source: Source, video_id: str, place: Place) -> bool:
    is_equal = filecmp.cmp(place[0], source.label_files[video_id], shallow=False)
    return is_equal and not has_prediction_column(*place)
