"""The report: one HTML file that needs no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from mmsurg.files import write_text
from mmsurg.prediction.answers import Prediction
from mmsurg.prediction.report_panels import durations, panels
from mmsurg.tasks import runs
from mmsurg.tasks.tracks import at_seconds, is_labelled
from mmsurg.version import __version__
from mmsurg.visualization.pages import as_jpeg, clock, render

_TICK_SECONDS = (1, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)


class Picture(NamedTuple):
    second: int
    rgb: np.ndarray


def write_report(
    path: Path,
    prediction: Prediction,
    recording: Path,
    *,
    truth: np.ndarray | None = None,
    pictures: Sequence[Picture] = (),
) -> None:
    """`truth` is the model's label track."""
    task, length, texts = prediction.task, len(prediction), prediction.captions()
    truth = None if truth is None else at_seconds(truth, np.arange(length))
    predicted = task.predicted_track(prediction.values)
    predicted = None if predicted is None else prediction.masked(predicted)
    answered_truth = None if truth is None else prediction.masked(truth)
    step = next((step for step in _TICK_SECONDS if length / step <= 10), _TICK_SECONDS[-1])
    text = render(
        __package__,
        "report.html",
        name=recording.absolute().name,
        task=task.title,
        track=task.track,
        dataset=task["dataset"],
        version=__version__,
        checkpoint=prediction.checkpoint[:12],
        length=length,
        duration=clock(length),
        notes=prediction.notes,
        link=_link(recording, path.parent),
        panels=panels(prediction, truth),
        ticks=[
            (100 * second / length, clock(second))
            for second in range(0, max(length * 94 // 100, 1), step)
        ],
        durations=[] if predicted is None else durations(task.classes, predicted, answered_truth),
        accuracy=_accuracy(predicted, truth),
        has_truth=truth is not None,
        captions=[(int(start), texts[start]) for start in runs(texts)[0]],
        pictures=[(s, clock(s), texts[s], as_jpeg(rgb)) for s, rgb in pictures],
    )
    write_text(path, text)


def _link(recording: Path, folder: Path) -> str | None:
    """No folder's name goes in a report, so a video that is elsewhere is picked by its reader."""
    if not recording.is_file() or recording.suffix.lower() == ".npy":
        return None
    is_above = folder.resolve().parent == recording.absolute().parent.resolve()
    return ("../" if is_above else "./") + quote(recording.name, errors="surrogateescape")


def _accuracy(predicted: np.ndarray | None, truth: np.ndarray | None) -> str | None:
    if truth is None or predicted is None:
        return None
    is_right = (predicted == truth).reshape(len(truth), -1).all(1)
    is_right = is_right[is_labelled(predicted) & is_labelled(truth)]
    return f"{100 * is_right.mean():.1f}%" if is_right.size else None
