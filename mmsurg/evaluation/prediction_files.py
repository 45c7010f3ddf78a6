"""Folders of prediction files: writing ours, and scoring anyone's."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.evaluation.joining import UNSEEN, join, on_one_clock
from mmsurg.evaluation.phase import RELAXED_SECONDS, phase_scores
from mmsurg.files import atomic_path, write_json
from mmsurg.sources import Source, open_source, resolve_split
from mmsurg.sources.catalog import source_class
from mmsurg.sources.custom import Custom
from mmsurg.sources.label_files import (
    DEFAULT_TRACK,
    PREDICTED,
    read_label_file,
    read_sheet,
    read_track,
)
from mmsurg.sources.label_rows import NO_LABEL, LabelRows, label_key
from mmsurg.sources.layout import visible
from mmsurg.sources.tables import TABLE_SUFFIXES, is_number
from mmsurg.tasks import runs

FORMAT_VERSION = 1
# What a prediction file says for a second that has no picture.
NO_FRAME = "NoFrame"
# No public video is this long, and each has more frames than this.
_MOST_SECONDS = 4 * 3600
_SUFFIX = re.compile(r"[ _.-](annotations?|phases?|pred(ictions?|icted)?|results?|steps?)$", re.I)


def save_predictions(
    folder: Path,
    source: Source,
    track: str,
    classes: Sequence[str],
    videos: Mapping[str, np.ndarray],
) -> None:
    """Write each video's class ids, one for each second, as a row of its frame and class name."""
    folder.mkdir(parents=True, exist_ok=True)
    names = [*classes, NO_FRAME]
    for video_id, ids in videos.items():
        moments = np.arange(len(ids))
        if source.counts_frames:
            moments = moments * round(source.frame_rate(video_id)) + source.first_frame
        with (
            atomic_path(folder / f"{video_id}-phase.txt") as partial,
            partial.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, delimiter="\t", lineterminator="\n")
            writer.writerow(["Frame" if source.counts_frames else "Second", "Phase"])
            writer.writerows(zip(moments.tolist(), (names[i] for i in ids.tolist()), strict=True))
    about = {"dataset": source.name, "track": track, "classes": names[:-1]}
    write_json(folder / "predictions.json", {"format": FORMAT_VERSION, **about})


def score_folders(
    truth: str | Path,
    predictions: str | Path,
    dataset: str,
    *,
    track: str = "phase",
    split: str | None = None,
    subsets: Sequence[str] = (),
    fps: float | None = None,
    background: Sequence[str] = (),
) -> dict[str, Any]:
    """`phase_scores`, with `notes`, for the videos of `truth`: a dataset, or its label files."""
    truth, predictions = Path(truth).expanduser(), Path(predictions).expanduser()
    for place in (truth, predictions):
        if not place.exists():
            raise UserError(f"{place}: no such folder or file. Correct the path.")
    if fps is not None and not 0 < fps <= 1000:
        raise UserError(f"--fps must be above 0 and at most 1000, not {fps:g}.")
    is_sheet = truth.is_file() and source_class(dataset) is Custom
    source = Custom(truth) if is_sheet else open_source(dataset, truth)
    classes, ids = source.track_classes(track), _wanted_videos(source, split, subsets)
    files, notes = _prediction_files(source, ids, predictions)
    true_rows = {video_id: source.label_rows(video_id, track) for video_id in ids}
    guesses = {video_id: _guesses(source, track, *place) for video_id, place in files.items()}
    if not source.lists_classes(track) and (extra := _other_classes(classes, guesses)):
        notes.append(f"The predicted {listing(extra)} are in no label file, and count as wrong.")
        classes += extra
    if fps is None and _are_numbered_by_second(source, true_rows, guesses):
        notes.append("Read as one row a second: as frames, the phases would last under 10 s.")
        fps = 1

    videos = {}
    for video_id, predicted in guesses.items():
        if predicted.form == "list":
            raise predicted.fault(0, "the rows have no frame numbers. Write frame,label rows.")
        labels, predicted, rate = on_one_clock(
            source, video_id, true_rows[video_id], predicted, fps
        )
        true_ids = labels.class_ids(classes, source.first_class)
        guessed_ids = _predicted_ids(predicted, classes, source.first_class)
        videos[video_id] = join(labels, true_ids, predicted, guessed_ids, rate)
    if not any(((v.truth >= 0) & (v.prediction >= 0)).any() for v in videos.values()):
        raise UserError(f"{predictions}: no labelled frame has a prediction.")
    if unscored := sum(((v.truth >= 0) & (v.prediction == UNSEEN)).sum() for v in videos.values()):
        notes.append(f"{unscored} labelled frames are {NO_FRAME} in the predictions, and unscored.")
    ignored = [_class_id(name, classes, source.first_class) for name in background]
    return phase_scores(videos, classes, dataset=source.name, background=ignored) | {"notes": notes}


def _wanted_videos(source: Source, split: str | None, subsets: Sequence[str]) -> list[str]:
    if not subsets and not split:
        return list(source.label_files)
    lists = resolve_split(source, split)
    ids = [video_id for subset in subsets or ["test"] for video_id in lists[subset]]
    if missing := [video_id for video_id in ids if video_id not in source.label_files]:
        raise UserError(f"{source.root}: no label file for {listing(missing)}. Correct --split.")
    if not ids:
        raise UserError(
            f"The split has no {listing(subsets or ['test'])} videos. Correct --subset."
        )
    return ids


def _prediction_files(
    source: Source, ids: Sequence[str], folder: Path
) -> tuple[dict[str, tuple[Path, str]], list[str]]:
    """Each video's file with the video's name in it, and notes. `folder` may be one file."""
    stems = Counter(file.stem.lower() for file in source.label_files.values())
    by_name = {
        file.stem.lower(): video_id
        for video_id, file in source.label_files.items()
        if stems[file.stem.lower()] == 1
    }
    found: dict[str, list[tuple[Path, str]]] = {}
    unknown = []
    tables = (file for file in visible(folder) if file.suffix.lower() in TABLE_SUFFIXES)
    for file in [folder] if folder.is_file() else tables:
        names = [file.stem]
        while (shorter := _SUFFIX.sub("", names[-1])) != names[-1]:
            names.append(shorter)
        known = [*map(source.normalise_id, names), *(by_name.get(name.lower()) for name in names)]
        video_id = next((name for name in known if name in source.label_files), None)
        inside = {video_id: video_id} if video_id else _videos_inside(source, file, file == folder)
        for video_id, name in inside.items():
            found.setdefault(video_id, []).append((file, name))
        if not inside:
            unknown.append(file.name)

    if missing := [video_id for video_id in ids if video_id not in found]:
        named = f" These files are named after no video: {listing(unknown, 4)}." if unknown else ""
        raise UserError(
            f"{folder}: no predictions for {listing(missing)}. Add them or, to score some videos "
            f"only, give --subset test (and --split).{named}"
        )
    files = {}
    for video_id in ids:
        # The folder of predictions may hold the labels too.
        own = [f for f in found[video_id] if not f[0].samefile(source.label_files[video_id])]
        if len(own) > 1:
            raise UserError(f"{listing(file for file, _ in own)} are all for {video_id}. Keep one.")
        files[video_id] = (own or found[video_id])[0]
    return files, [f"No labels for {listing(unknown)}, so they are not scored."] * bool(unknown)


def _videos_inside(source: Source, file: Path, must_read: bool) -> dict[str, str]:
    """The labelled videos that a sheet for several names, with its spelling of each."""
    try:
        names = {source.normalise_id(name): name for name in read_sheet(file).videos}
    except UserError:
        if must_read:
            raise
        return {}
    return {video_id: name for video_id, name in names.items() if video_id in source.label_files}


def _guesses(source: Source, track: str, file: Path, video: str) -> LabelRows:
    """Beside a column that could be the predictions, one named as the truth is may be just that."""
    tracks = read_label_file(file, video)
    others = [name for name in tracks if name.removeprefix(PREDICTED) not in source.classes]
    marked = [name for name in others if name.startswith(PREDICTED)]
    for name in (PREDICTED + track, PREDICTED + DEFAULT_TRACK, *marked * (len(marked) == 1)):
        if name in tracks:
            return tracks[name]
    classes = source.track_classes(track)
    known = {*map(label_key, classes), *(str(n + source.first_class) for n in range(len(classes)))}
    for name in others if track in tracks else ():
        rows = tracks[name]
        if np.array([label_key(cell) in known for cell in rows.names])[rows.codes].mean() > 0.5:
            raise rows.fault(
                0, f'is {track} or {name} the prediction? Call that column "prediction".'
            )
    return read_track(file, track, video=video)


def _other_classes(classes: Sequence[str], guesses: Mapping[str, LabelRows]) -> list[str]:
    """Where the classes are just those that the truth uses, a model may know more of them."""
    known, extra = {*map(label_key, classes)}, {}
    are_numbers = any(map(is_number, classes))
    for rows in guesses.values():
        for name in rows.names:
            if name == NO_FRAME or name.lower() in NO_LABEL or label_key(name) in known:
                continue
            if is_number(name) != are_numbers:
                raise rows.fault(
                    rows.first_row_of(name),
                    f"which of {listing(classes)} is {name!r}? Write the labels as the truth does, "
                    "or list the classes in order of their ids in classes.txt beside it.",
                )
            extra[label_key(name)] = name
    return list(extra.values())


def _are_numbered_by_second(
    source: Source, truth: Mapping[str, LabelRows], guesses: Mapping[str, LabelRows]
) -> bool:
    """Whether files that were thinned to 1 fps were also renumbered 0, 1, 2..."""
    if not source.counts_frames or not all(
        rows.form == "points" and rows.in_frames and (np.diff(rows.starts) == 1).all()
        for rows in (*truth.values(), *guesses.values())
    ):
        return False
    seconds: list[float] = []
    for video_id, rows in truth.items():
        if source.frame_rate(video_id) == 1 or rows.end > _MOST_SECONDS:
            return False
        starts, ends = runs(rows.codes)
        seconds += list((ends - starts) / source.frame_rate(video_id))
    return bool(np.median(seconds) < RELAXED_SECONDS)


def _predicted_ids(rows: LabelRows, classes: Sequence[str], first_id: int) -> np.ndarray:
    is_excused = np.array([name == NO_FRAME for name in rows.names])
    blanked = replace(rows, names=["" if name == NO_FRAME else name for name in rows.names])
    return np.where(is_excused[rows.codes], UNSEEN, blanked.class_ids(classes, first_id))


def _class_id(name: str, classes: Sequence[str], first_id: int) -> int:
    keys = [*map(label_key, classes)]
    if label_key(name) in keys:
        return keys.index(label_key(name))
    if name.isdecimal() and 0 <= int(name) - first_id < len(keys) and not is_number(classes[0]):
        return int(name) - first_id
    raise UserError(f"--background {name}: there is no such class. Use one of {listing(classes)}.")
