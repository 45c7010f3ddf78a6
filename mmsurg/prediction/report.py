"""The report: one HTML file that needs no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from mmsurg.files import write_text
from mmsurg.prediction.answers import Prediction
from mmsurg.prediction.readings import captions, chosen
from mmsurg.prediction.report_panels import durations, panels
from mmsurg.tasks import runs
from mmsurg.version import __version__
from mmsurg.visualization.pages import as_jpeg, clock, render

_TICK_SECONDS = (1, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)
_TASKS = {
    "phase": "Phase recognition",
    "forecast": "Phase recognition and forecast",
    "state_change": "State-change prediction",
    "rsd": "Remaining duration",
    "transition": "Time until each class",
    "anticipation": "Anticipation",
}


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
    """`truth` has the class of the model's track at each second."""
    length, texts = len(prediction), np.array(captions(prediction), object)
    truth = None if truth is None else np.r_[truth, [-1] * length][:length]
    step = next((step for step in _TICK_SECONDS if length / step <= 10), _TICK_SECONDS[-1])
    text = render(
        __package__,
        "report.html",
        name=recording.absolute().name,
        task=_TASKS[prediction.task["name"]],
        track=prediction.task["track"],
        dataset=prediction.task["dataset"],
        version=__version__,
        length=length,
        duration=clock(length),
        notes=prediction.notes,
        link=_link(recording, path.parent),
        panels=panels(prediction, truth),
        ticks=[
            (100 * second / length, clock(second))
            for second in range(0, max(length * 94 // 100, 1), step)
        ],
        durations=durations(prediction, truth),
        accuracy=_accuracy(prediction, truth),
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


def _accuracy(prediction: Prediction, truth: np.ndarray | None) -> str | None:
    ids = chosen(prediction).get(prediction.task["track"], (None,))[0]
    if truth is None or ids is None or not (scored := (truth >= 0) & (ids >= 0)).any():
        return None
    return f"{100 * (ids == truth)[scored].mean():.1f}%"
