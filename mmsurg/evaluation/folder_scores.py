"""Scoring a folder of anyone's predictions against a folder of labels."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.evaluation import thinned
from mmsurg.evaluation.joining import UNSEEN, join
from mmsurg.evaluation.numbering import number_rows
from mmsurg.evaluation.prediction_files import NO_FRAME
from mmsurg.evaluation.prediction_rows import read_prediction, with_gaps_marked
from mmsurg.evaluation.prediction_search import find_predictions
from mmsurg.output_folder import OutputFolder
from mmsurg.scores.phase import FORGIVEN, Timeline, phase_scores
from mmsurg.sources import Source, open_source, resolve_split
from mmsurg.sources.catalog import source_class
from mmsurg.sources.custom.dataset import Custom
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows, label_key
from mmsurg.sources.formats.tables import is_number

# Each video's timeline, and notes on how its files were read.
Joined = tuple[dict[str, Timeline], list[str]]


def score_folders(
    truth: str | Path,
    predictions: str | Path,
    dataset: str,
    *,
    track: str = "phase",
    split: str | None = None,
    subsets: Sequence[str] = (),
    fps: float | None = None,
    prediction_fps: float | None = None,
    first_number: int | None = None,
    background: Sequence[str] = (),
) -> dict[str, Any]:
    """`phase_scores`, with `notes`, for the videos of `truth`: a dataset, or its label files.

    `fps` is the rate of the frame numbers, and `prediction_fps` that of the predictions if it
    differs. `first_number` is the predictions' frame or second at the start of a video.
    """
    truth, predictions = Path(truth).expanduser(), Path(predictions).expanduser()
    for place in (truth, predictions):
        if not place.exists():
            raise UserError(f"{place}: no such folder or file. Correct the path.")
    for option, rate in (("--fps", fps), ("--prediction-fps", prediction_fps)):
        if rate is not None and not 0 < rate <= 1000:
            raise UserError(f"{option} must be above 0 and at most 1000, not {rate:g}.")
    is_sheet = truth.is_file() and source_class(dataset) is Custom
    source = Custom(truth) if is_sheet else open_source(dataset, truth)
    classes, ids = source.track_classes(track), _wanted_videos(source, split, subsets)
    places, notes = find_predictions(source, ids, predictions)
    guesses = {key: read_prediction(source, track, *place) for key, place in places.items()}
    log = OutputFolder(predictions.parent if predictions.is_file() else predictions, "score")
    makers = {key: log.checkpoints_of(file.name)[-1:] for key, (file, _) in places.items()}
    if checkpoints := sorted({digest[:12] for own in makers.values() for digest in own}):
        notes.append(f"Made by checkpoint {listing(checkpoints)}.")
    for key, rows in guesses.items():
        # In any other file, a row that is missing may be a mistake.
        if makers[key] and rows.file.suffix == ".csv":
            guesses[key] = with_gaps_marked(rows)
    files = {key: (source.label_rows(key, track), guesses[key]) for key in ids}
    if prediction_fps and not any(rows.in_frames for rows in guesses.values()):
        raise UserError(f"{predictions} has times, not frames. Leave out --prediction-fps.")
    if not source.lists_classes(track) and (extra := _other_classes(classes, guesses)):
        notes.append(f"The predicted {listing(extra)} are in no label file, and count as wrong.")
        classes += extra
    first_id = source.first_class
    class_ids = {
        key: (labels.class_ids(classes, first_id), _predicted_ids(rows, classes, first_id))
        for key, (labels, rows) in files.items()
    }

    def join_at(label_rate: float | None, predicted_rate: float | None) -> Joined:
        pairs, inferred = number_rows(source, files, label_rate, predicted_rate, first_number)
        return {key: join(pair, *class_ids[key]) for key, pair in pairs.items()}, inferred

    relaxed_as = source.name if track == "phase" else None
    is_rate_known = bool(fps or prediction_fps) or not thinned.may_be_thinned(source, files)
    if not is_rate_known and thinned.has_a_row_a_second(source, files):
        notes.append("Read as one row a second: as frames, the phases would last under 10 s.")
        fps, is_rate_known = 1, not thinned.fits_two_rows_a_second(files)
    if fps and not prediction_fps:
        videos, inferred = _join_at_one_rate(join_at, files, fps)
    else:
        videos, inferred = join_at(fps, prediction_fps)
    if not is_rate_known and relaxed_as in FORGIVEN:
        relaxed_as = None
        notes.append(
            "There are no relaxed scores, since they depend on a rate that the files do not show: "
            f"at {source.name}'s own, a video would last under 10 minutes. Give it with --fps."
        )

    if not any(((v.truth >= 0) & (v.prediction >= 0)).any() for v in videos.values()):
        raise UserError(f"{predictions}: no labelled frame has a prediction.")
    if unscored := sum(((v.truth >= 0) & (v.prediction == UNSEEN)).sum() for v in videos.values()):
        notes.append(f"{unscored} labelled frames are {NO_FRAME} in the predictions, and unscored.")
    ignored = [_class_id(name, classes, first_id) for name in background]
    scores = phase_scores(videos, classes, dataset=relaxed_as, background=ignored)
    if empty := [key for key in ids if key not in scores["strict"]["per_video"]]:
        notes.append(f"Not scored, since no frame has a label and a prediction: {listing(empty)}.")
    return scores | {"notes": [*inferred, *notes]}


def _join_at_one_rate(
    join_at: Callable[[float | None, float | None], Joined], files: thinned.Files, fps: float
) -> Joined:
    """`fps` is the rate of both sides or, if their lengths rule that out, of the one that fits."""
    try:
        return join_at(fps, fps)
    except UserError:
        if not all(rows.in_frames for pair in files.values() for rows in pair):
            raise
        fitting = []
        for side, rates in (("predictions", (None, fps)), ("labels", (fps, None))):
            with suppress(UserError):
                videos, notes = join_at(*rates)
                note = f"--fps {fps:g} is applied to the {side} alone, since only that fits."
                fitting.append((videos, [note, *notes]))
        if len(fitting) != 1:
            raise
        return fitting[0]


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
