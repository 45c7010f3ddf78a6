"""The report's timeline: ribbons, lines and strips, in seconds across."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmsurg.prediction.answers import Prediction
from mmsurg.prediction.readings import chosen, likelihoods, track_of
from mmsurg.tasks import STATES, long_term, runs
from mmsurg.visualization.colours import class_colours, ink_for
from mmsurg.visualization.pages import clock

Panel = dict[str, Any]
_MOST_POINTS, _MOST_CELLS, _MOST_STRIPS, _LEVELS = 1200, 400, 24, 6
# A run shorter than this share of the video has no room for its name.
_NAMED_SHARE = 0.025


def panels(prediction: Prediction, truth: np.ndarray | None) -> list[Panel]:
    """`truth` is the class of the model's track at each second, or -1."""
    task, values, picks = prediction.task, prediction.values, chosen(prediction)
    found = [] if truth is None else [_ribbon(f"True {task['track']}", truth, task["classes"])]
    found += [_ribbon(t.capitalize(), *pick) for t, pick in picks.items() if "next " not in t]
    if task["name"] == "state_change":
        for state in (2, 1, 0):
            title = f"Chance of {STATES[state]} in the next 4 s"
            found.append(_strips(title, values["probabilities"][..., state], prediction.classes))
    elif "probabilities" in values:
        chances = likelihoods(values["probabilities"])
        found.append(_line("Confidence", 100 * chances.max(-1), "%", top=100))
        if "event" in picks:
            found.append(_strips("Chance of starting soon", chances, prediction.classes))
    if "remaining" in values:
        found.append(_remaining(values, truth))
    found += [_ribbon(t.capitalize(), *pick) for t, pick in picks.items() if "next " in t]
    for name in sorted({"minutes_until", "minutes_until_phase"} & values.keys()):
        (track, classes), most = track_of(task, name), max(task["horizons"])
        nearness = 1 - values[name][:, np.argmax(task["horizons"])] / most
        found.append(
            _strips(f"How soon each {track} comes, within {most:g} min", nearness, classes)
        )
    return found


def durations(prediction: Prediction, truth: np.ndarray | None) -> list[dict[str, Any]]:
    """A row for each class of the main track that is predicted or true at some time."""
    picks = chosen(prediction)
    if prediction.task["track"] not in picks:
        return []
    ids, names = picks[prediction.task["track"]]
    rows = []
    for index, (name, colour) in enumerate(zip(names, class_colours(len(names)), strict=True)):
        own, true = np.flatnonzero(ids == index), 0 if truth is None else (truth == index).sum()
        if len(own) or true:
            row = {"name": name, "colour": colour, "duration": clock(len(own)), "true": clock(true)}
            row |= {"share": f"{100 * len(own) / (ids >= 0).sum():.0f}%"}
            rows.append(row | {"first": clock(own[0]) if len(own) else "-"})
    return rows


def _ribbon(title: str, ids: np.ndarray, names: Sequence[str]) -> Panel:
    colours, length = class_colours(len(names)), len(ids)
    bars = [
        {
            "left": 100 * start / length,
            "width": 100 * (end - start) / length,
            "colour": colours[ids[start]],
            "ink": ink_for(colours[ids[start]]),
            "name": names[ids[start]],
            "is_named": end - start > _NAMED_SHARE * length,
            "span": f"{clock(start)} to {clock(end)}",
        }
        for start, end in zip(*runs(ids), strict=True)
        if ids[start] >= 0
    ]
    return {"kind": "ribbon", "title": title, "bars": bars}


def _remaining(values: Mapping[str, np.ndarray], truth: np.ndarray | None) -> Panel:
    lines = {name: values.get(f"remaining_{name}") for name in ("low", "high")}
    if truth is not None and (truth >= 0).any():
        minutes = long_term.remaining_minutes(truth, np.arange(len(truth)) + 1)
        lines["true"] = np.where(minutes > 0, minutes, np.nan)
    known = {name: line for name, line in lines.items() if line is not None}
    top = max(float(np.ceil(np.nanmax([values["remaining"], *known.values()]))), 1)
    title = "Remaining time" + ", with its 80% interval" * ("low" in known)
    panel = _line(title + " (dashed: true)" * ("true" in known), values["remaining"], " min", top)
    if "true" in known:
        panel["true"] = _path(_stretches(known["true"], top))
    if "low" in known:
        edges = zip(_stretches(known["low"], top), _stretches(known["high"], top), strict=True)
        panel["band"] = _path([low + high[::-1] for low, high in edges])
    return panel


def _line(title: str, values: np.ndarray, unit: str, top: float) -> Panel:
    path = _path(_stretches(values, top))
    return {"kind": "line", "title": title, "top": f"{top:g}{unit}", "path": path}


def _stretches(values: np.ndarray, top: float) -> list[list[str]]:
    """The points of each stretch without a gap, in a box of the video's length by 100."""
    stride, stretches = max(len(values) // _MOST_POINTS, 1), []
    for start, end in zip(*runs(np.isnan(values)), strict=True):
        if not np.isnan(values[start]):
            places = [*range(start, end, stride), end]
            heights = (100 - 100 * values[min(place, end - 1)] / top for place in places)
            stretches.append([f"{x},{y:.1f}" for x, y in zip(places, heights, strict=True)])
    return stretches


def _path(stretches: Sequence[Sequence[str]]) -> str:
    return "".join(f"M{' '.join(points)}" for points in stretches)


def _strips(title: str, strengths: np.ndarray, names: Sequence[str]) -> Panel:
    """For [seconds, classes] from 0 to 1. A cell shows the greatest of its seconds."""
    edges = np.unique(np.linspace(0, len(strengths), _MOST_CELLS + 1).astype(int))
    levels = np.rint(_LEVELS * np.maximum.reduceat(np.nan_to_num(strengths), edges[:-1]))
    shown = np.sort(np.argsort(-levels.sum(0), kind="stable")[:_MOST_STRIPS])
    rows = [
        {
            "name": names[index],
            "cells": [
                (edges[start], edges[end] - edges[start], round(levels[start, index] / _LEVELS, 2))
                for start, end in zip(*runs(levels[:, index]), strict=True)
                if levels[start, index] > 0
            ],
        }
        for index in shown
    ]
    cut = f" (the {len(shown)} strongest of {len(names)})" * (len(shown) < len(names))
    return {"kind": "strips", "title": title + cut, "rows": rows}
