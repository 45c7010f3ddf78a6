"""The figures of a fit's report, from held-out predictions. All are JSON data, in percent."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit
from torch import Tensor

from mmsurg.fitting.videos import LabelledVideos
from mmsurg.scores.calibration import calibration_error
from mmsurg.scores.phase import Timeline, confusion_matrix, phase_scores

# Each video's probabilities (T, classes).
Probabilities = Mapping[str, Tensor]
# A smaller gain in accuracy from twice the patients is not worth their labelling.
WORTHWHILE_GAIN = 1.0


def timelines(videos: LabelledVideos, probabilities: Probabilities) -> dict[str, Timeline]:
    """Of the labelled seconds."""
    return {
        video_id: Timeline(
            labels[labels >= 0], probabilities[video_id].numpy()[labels >= 0].argmax(1)
        )
        for video_id, labels in videos.labels.items()
    }


def scores_of(videos: LabelledVideos, probabilities: Probabilities) -> dict[str, Any]:
    """`accuracy` is the mean over videos, and `interval` its 95% interval."""
    scores = phase_scores(timelines(videos, probabilities), videos.classes)
    each = {name: video["accuracy"] for name, video in scores["strict"]["per_video"].items()}
    joined = np.concatenate([probabilities[video_id].numpy() for video_id in videos.labels])
    return {
        "accuracy": scores["strict"]["accuracy"]["mean"],
        "interval": np.clip(_interval(videos, each), 0, 100).tolist(),
        "jaccard": scores["strict"]["jaccard"]["mean"],
        "edit": scores["segments"]["edit"]["mean"],
        "calibration_error": calibration_error(joined, np.concatenate([*videos.labels.values()])),
        "per_video": each,
    }


def _interval(videos: LabelledVideos, values: Mapping[str, float]) -> list[float]:
    """Student's t, with a patient's videos as one cluster. A bootstrap is too narrow for a few."""
    numbers, count = np.array([*values.values()]), videos.patient_count
    totals = np.bincount([videos.patients[v] for v in values], numbers - numbers.mean())
    error = np.sqrt(count / (count - 1) * np.square(totals).sum()) / len(numbers)
    return [float(numbers.mean() + side * stdtrit(count - 1, 0.975) * error) for side in (-1, 1)]


def phase_errors(videos: LabelledVideos, probabilities: Probabilities) -> dict[str, Any]:
    """The `confusion` matrix in seconds, by true phase, and the error in each phase's duration."""
    tables = np.array(
        [
            confusion_matrix(video.truth, video.prediction, len(videos.classes))
            for video in timelines(videos, probabilities).values()
        ]
    )
    true, errors = tables.sum(2), tables.sum(1) - tables.sum(2)
    durations = [
        {
            "phase": name,
            "true_seconds": float(true[:, index].mean()),
            "absolute_error": float(np.abs(errors[:, index]).mean()),
            "mean_error": float(errors[:, index].mean()),
        }
        for index, name in enumerate(videos.classes)
    ]
    return {"confusion": tables.sum(0).tolist(), "durations": durations}


def learning_curve(videos: LabelledVideos, by_patients: Mapping[int, Probabilities]) -> dict:
    """The `points`, and the `gain` from the last but one to the last, with a `verdict`."""
    points = [{"patients": count, **scores_of(videos, p)} for count, p in by_patients.items()]
    if len(points) < 2:
        return {"points": points, "verdict": "unknown"}
    before, after = (point["per_video"] for point in points[-2:])
    low, high = _interval(videos, {name: after[name] - before[name] for name in after})
    gain = (low + high) / 2
    return {"points": points, "gain": gain, "interval": [low, high], "verdict": _verdict(low, high)}


def expected_accuracy(held_out: Mapping[str, Any], curve: Mapping[str, Any], patients: int) -> dict:
    """The final model's `accuracy` and `interval`, since it has more `patients` than a fold's.

    The learning curve's last `gain`, if it rose, is carried on in proportion to the logarithm.
    That is only an estimate, so the interval's lower end stays where it was measured.
    """
    gain = 0.0
    if curve.get("gain", 0) > 0:
        before, after = (point["patients"] for point in curve["points"][-2:])
        gain = curve["gain"] * math.log(patients / after) / math.log(after / before)
    # A curve of a few videos can be steep by chance.
    gain = min(gain, (100 - held_out["accuracy"]) / 3)
    low, high = held_out["interval"]
    return {"accuracy": held_out["accuracy"] + gain, "interval": [low, min(high + gain, 100)]}


def _verdict(low: float, high: float) -> str:
    if (low + high) / 2 >= WORTHWHILE_GAIN:
        return "yes" if low > 0 else "probably"
    return "little" if high < 2 * WORTHWHILE_GAIN else "unknown"


def rare_classes(videos: LabelledVideos) -> Sequence[str]:
    """Those that fewer than two patients show, so that no fold can both learn and test them."""
    shown = {(videos.patients[v], c) for v, ids in videos.labels.items() for c in np.unique(ids)}
    counts = np.bincount([c for _, c in shown if c >= 0], minlength=len(videos.classes))
    return [name for name, count in zip(videos.classes, counts, strict=True) if count < 2]
