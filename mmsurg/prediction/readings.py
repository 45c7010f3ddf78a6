"""Answers in words: the columns of a table, and a line of text for each second."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmsurg.prediction.answers import Answer, Prediction
from mmsurg.tasks import STATES, runs
from mmsurg.tasks.short_term import NO_EVENT

# A wait this near the horizon means "not within it".
_DUE_SHARE = 0.9


def track_of(task: Mapping[str, Any], value: str) -> tuple[str, list[str]]:
    """The name and the classes of the track that a value is about."""
    if "step" in value:
        return "step", task["steps"]
    is_event = task["name"] == "anticipation" and task["horizons"] != [0]
    return "event" if is_event else task["track"], task.get("outputs") or task["classes"]


def column_names(task: Mapping[str, Any], name: str, shape: Sequence[int]) -> list[str]:
    """For each number of a value in one second, in order."""
    track, classes = track_of(task, name)
    if not shape:
        return [name.replace("remaining", "remaining_minutes")]
    if name.startswith("minutes_until"):
        return [
            f"minutes_until:{track}:{c}:within_{h:g}" for h in task["horizons"] for c in classes
        ]
    if task["name"] == "state_change":
        return [f"p:{c}:{state}" for c in classes for state in STATES]
    if len(shape) == 2:
        return [f"p:{track}:{c}:in_{h}s" for h in task["horizons"] for c in classes]
    return [f"p:{track}:{c}" for c in classes]


def chosen(prediction: Prediction) -> dict[str, tuple[np.ndarray, list[str]]]:
    """For each track that the model picks from: the id at each second, or -1, and the names."""
    task, picks = prediction.task, {}
    for name, rows in prediction.values.items():
        track, classes = track_of(task, name)
        if name.endswith("probabilities") and task["name"] != "state_change":
            picks[track] = likelihoods(rows).argmax(-1), classes
        elif name.startswith("minutes_until"):
            waits = rows[:, np.argmax(task["horizons"])]
            current = picks.setdefault(track, (waits.argmin(-1), classes))[0]
            others = np.where(np.arange(len(classes)) == current[:, None], np.inf, waits)
            is_due = others.min(-1) < _DUE_SHARE * max(task["horizons"])
            picks[f"next {track}"] = np.where(is_due, others.argmin(-1), -1), classes
    has_answer = prediction.has_answer
    return {track: (np.where(has_answer, ids, -1), names) for track, (ids, names) in picks.items()}


def likelihoods(probabilities: np.ndarray) -> np.ndarray:
    """[seconds, classes]. A model that is told the horizon is read at its first."""
    return probabilities[:, 0] if probabilities.ndim == 3 else probabilities


def segments(ids: np.ndarray, names: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {"start": int(start), "end": int(end), "label": names[ids[start]]}
        for start, end in zip(*runs(ids), strict=True)
        if ids[start] >= 0
    ]


def captions(prediction: Prediction) -> list[str]:
    """One text for each second, empty where there is no answer."""
    values, parts = prediction.values, list[list[str]]()
    for track, (ids, names) in chosen(prediction).items():
        titles = {"event": "Starting soon: ", "next phase": "Next: ", "next step": "Next step: "}
        title = titles.get(track, "Next: " if track.startswith("next ") else "")
        texts = [
            *("Nothing starts soon" if n == NO_EVENT and title else title + n for n in names),
            "",
        ]
        parts.append([texts[index] for index in ids])
    if prediction.task["name"] == "state_change":
        states, classes = (
            np.nan_to_num(values["probabilities"]).argmax(-1),
            np.array(prediction.classes),
        )
        for title, state in (("Goes on", 0), ("Stops", 1), ("Starts", 2)):
            parts.append(
                [f"{title}: {', '.join(classes[row])}" * int(row.any()) for row in states == state]
            )
    if "remaining" in values:
        parts.append([f"About {minutes:.0f} min left" for minutes in values["remaining"]])
    if "remaining_low" in values:
        bands = zip(parts.pop(), values["remaining_low"], values["remaining_high"], strict=True)
        parts.append([f"{text} ({low:.0f} to {high:.0f})" for text, low, high in bands])
    lines = zip(prediction.has_answer, *parts, strict=True)
    return ["\n".join(filter(None, texts)) if has_answer else "" for has_answer, *texts in lines]


def plain(answer: Answer) -> dict[str, Any]:
    """JSON data: the second, the chosen classes, and every value."""
    alone = Prediction(answer.task, {name: value[None] for name, value in answer.values.items()})
    picks = {
        track.replace(" ", "_"): names[ids[0]] if ids[0] >= 0 else None
        for track, (ids, names) in chosen(alone).items()
    }
    values = {name: value.astype(float).round(6).tolist() for name, value in answer.values.items()}
    return {"second": answer.second, **picks, **values}
