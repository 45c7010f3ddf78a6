"""What a report shows beside the answers: the truth, and pictures."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mmsurg.errors import UserError
from mmsurg.media import Frames
from mmsurg.prediction.answers import Prediction
from mmsurg.prediction.predictor import Predictor, Recording
from mmsurg.prediction.report import Picture
from mmsurg.sources import SOURCES, Source, source_class
from mmsurg.sources.alignment import labels_per_second
from mmsurg.sources.formats.label_files import read_track
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.formats.presence import PresenceRows, presence_track
from mmsurg.sources.pictures import END_TOLERANCE_SECONDS
from mmsurg.tasks import Task
from mmsurg.visualization.clusters import has_clusters, paint_clusters
from mmsurg.visualization.pages import small

_PICTURES = 8


def read_truth(file: Path, task: Task, source: Recording) -> np.ndarray:
    """The model's label track, from a label file."""
    if file.suffix.lower() == ".json":
        return _from_dataset(file, task)
    video = source.path.absolute().name.removesuffix(".npy")
    rows = read_track(file, task.track, video=video)
    if isinstance(rows, PresenceRows):
        return presence_track(rows, task["classes"], partial(_per_second, source))
    first_class = SOURCES.get(task["dataset"], Source).first_class
    return _per_second(source, rows, rows.class_ids(task["classes"], first_class))


def _per_second(source: Recording, rows: LabelRows, ids: np.ndarray) -> np.ndarray:
    if isinstance(source, Frames) and source.kind == "video":
        truth = labels_per_second(rows, ids, source)
    else:
        # With no video to count frames by, the labels are taken to span the recording.
        rate = max(round(rows.end / source.duration), 1) if rows.in_frames else 1
        truth = labels_per_second(rows, ids, None, rate)
    if len(truth) > source.duration + END_TOLERANCE_SECONDS + 1:
        raise rows.fault(
            -1,
            f"the labels last {len(truth)} s, and the video {source.duration:.0f}. Give its own.",
        )
    return truth


def _from_dataset(file: Path, task: Task) -> np.ndarray:
    for root in file.absolute().parents[:4]:
        with suppress(UserError):
            source = source_class(task["dataset"])(root)
            ids = [key for key, own in source.label_files.items() if own.samefile(file)]
            if len(ids) == 1:
                return source.read(ids[0]).track(task.track)
    raise UserError(
        f"{file}: not one video's {task['dataset']} labels. Give a table of "
        "start,end,label rows, or leave --labels out."
    )


def take_pictures(predictor: Predictor, source: Recording, prediction: Prediction) -> list[Picture]:
    """Frames at even steps or, for a SurgFUTR model, their clips with its clusters painted on."""
    answered = np.flatnonzero(prediction.has_answer)
    if not isinstance(source, Frames) or not answered.size:
        return []
    seconds = np.unique(
        answered[((np.arange(_PICTURES) + 0.5) * len(answered) / _PICTURES).astype(int)]
    )
    if predictor.clips is None or not has_clusters(predictor.model):
        crop = predictor.shrink.crop
        return [Picture(int(second), small(crop(source.at([second])[0]))) for second in seconds]
    pictures = []
    clips = (clip for batch in predictor.clip_batches(source, seconds) for clip in batch)
    for second, frames in zip(seconds.tolist(), clips, strict=True):
        given = predictor.clips.normalised(torch.from_numpy(frames)[None].to(predictor.device))
        painted = paint_clusters(predictor.model, given[0, 0], frames[: given.shape[3]])
        pictures.append(Picture(second, painted))
    return pictures
