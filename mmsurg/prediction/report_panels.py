"""The report's timeline: ribbons, lines and strips, in seconds across."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmsurg.prediction.answers import Prediction
from mmsurg.reporting.colours import class_colours, ink_for
from mmsurg.tasks import Curve, Ribbon, runs
from mmsurg.tasks.tracks import as_multi_label, is_labelled
from mmsurg.visualization.pages import clock

Drawn = dict[str, Any]
_MOST_POINTS, _MOST_CELLS, _MOST_STRIPS, _LEVELS = 1200, 400, 24, 6
# A run shorter than this share of the video has no room for its name.
_NAMED_SHARE = 0.025


def panels(prediction: Prediction, truth: np.ndarray | None) -> list[Drawn]:
    """The truth, if it is known, and the task's own panels, as the template takes them."""
    task, drawn = prediction.task, []
    if truth is not None:
        draw = _ribbon if truth.ndim == 1 else _strips
        drawn.append(draw(f"True {task.track}", prediction.masked(truth), task["classes"]))
    for panel in task.panels(prediction.values, truth):
        if isinstance(panel, Ribbon):
            drawn.append(_ribbon(panel.title, prediction.masked(panel.ids), panel.names))
        else:
            drawn.append(_curve(panel) if isinstance(panel, Curve) else _strips(*panel))
    return drawn


def durations(names: Sequence[str], predicted: np.ndarray, truth: np.ndarray | None) -> list[Drawn]:
    """A row for each class of the track that is predicted or true at some time."""
    is_predicted, rows = as_multi_label(predicted, len(names)) == 1, []
    true = (
        np.zeros(len(names)) if truth is None else (as_multi_label(truth, len(names)) == 1).sum(0)
    )
    for index, (name, colour) in enumerate(zip(names, class_colours(len(names)), strict=True)):
        if (seconds := np.flatnonzero(is_predicted[:, index])).size or true[index]:
            row = {"name": name, "colour": colour, "duration": clock(len(seconds))}
            row |= {"share": f"{100 * len(seconds) / is_labelled(predicted).sum():.0f}%"}
            first = clock(int(seconds[0])) if seconds.size else "-"
            rows.append(row | {"first": first, "true": clock(true[index])})
    return rows


def _ribbon(title: str, ids: np.ndarray, names: Sequence[str]) -> Drawn:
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


def _curve(curve: Curve) -> Drawn:
    drawn = {"kind": "line", "title": curve.title, "top": f"{curve.top:g}{curve.unit}"}
    drawn["path"] = _path(_stretches(curve.values, curve.top))
    if curve.truth is not None:
        drawn["true"] = _path(_stretches(curve.truth, curve.top))
    if curve.band is not None:
        edges = zip(*(_stretches(edge, curve.top) for edge in curve.band), strict=True)
        drawn["band"] = _path([low + high[::-1] for low, high in edges])
    return drawn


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


def _strips(title: str, strengths: np.ndarray, names: Sequence[str]) -> Drawn:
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
    if len(shown) < len(names):
        title += f" (the {len(shown)} strongest of {len(names)})"
    return {"kind": "strips", "title": title, "rows": rows}
