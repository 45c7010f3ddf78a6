"""Folders of prediction files: writing ours, and scoring anyone's."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.evaluation.joining import UNSEEN, join, on_one_clock
from mmsurg.evaluation.prediction_search import find_predictions, read_prediction
from mmsurg.output_folder import OutputFolder
from mmsurg.scores.phase import RELAXED_SECONDS, phase_scores
from mmsurg.sources import Source, open_source, resolve_split
from mmsurg.sources.catalog import source_class
from mmsurg.sources.custom.dataset import Custom
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows, label_key
from mmsurg.sources.formats.tables import is_number
from mmsurg.tasks import runs

FORMAT_VERSION = 1
ABOUT_FILE, SCORES_FILE = "predictions.json", "scores.json"
# What a prediction file says for a second that has no picture.
NO_FRAME = "NoFrame"
# No public video is this long, and each has more frames than this.
_MOST_SECONDS = 4 * 3600


def prediction_file_name(video_id: str) -> str:
    return f"{video_id}-phase.txt"


def save_predictions(
    folder: OutputFolder,
    source: Source,
    track: str,
    classes: Sequence[str],
    videos: Mapping[str, np.ndarray],
) -> None:
    """Write each video's class ids, one for each second, as a row of its frame and class name."""
    names = [*classes, NO_FRAME]
    for video_id, ids in videos.items():
        moments = np.arange(len(ids))
        if source.counts_frames:
            moments = moments * round(source.frame_rate(video_id)) + source.first_frame
        with (
            folder.writing(prediction_file_name(video_id)) as partial,
            partial.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, delimiter="\t", lineterminator="\n")
            writer.writerow(["Frame" if source.counts_frames else "Second", "Phase"])
            writer.writerows(zip(moments.tolist(), (names[i] for i in ids.tolist()), strict=True))
    about = {"dataset": source.name, "track": track, "classes": names[:-1]}
    checkpoint = folder.checkpoint or None
    folder.write_json(ABOUT_FILE, {"format": FORMAT_VERSION, **about, "checkpoint": checkpoint})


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
    files, notes = find_predictions(source, ids, predictions)
    true_rows = {video_id: source.label_rows(video_id, track) for video_id in ids}
    guesses = {
        video_id: read_prediction(source, track, *place) for video_id, place in files.items()
    }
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
