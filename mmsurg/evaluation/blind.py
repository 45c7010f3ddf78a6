"""Baselines that see no picture, fitted on the training split and stored as plain data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmsurg.tasks import STATES

CONSTANT, CLOCK = "Best constant", "Clock"


def fit_blind(task: Mapping[str, Any], times: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    fitted: dict[str, Any] = {}
    if task["name"] == "state_change":
        fitted[CONSTANT] = np.eye(len(STATES))[targets].mean(0)
    elif task["name"] == "anticipation":
        fitted[CONSTANT] = targets.mean(0)
    elif task["name"] == "phase":
        fitted[CONSTANT] = np.bincount(targets).argmax()
    elif task["name"] == "transition" and task["protocol"] == "standard":
        # Half of wMAE's weight lies on h itself, so no constant does better.
        fitted[CONSTANT] = np.broadcast_to(np.array(task["horizons"])[:, None], targets.shape[1:])
    else:
        fitted[CONSTANT] = np.median(targets, 0)
    if task["name"] in ("rsd", "forecast"):
        fitted[CLOCK] = _median_by_minute(times, targets)
    return {name: np.asarray(value).tolist() for name, value in fitted.items()}


def predict_blind(name: str, fitted: Any, times: np.ndarray) -> np.ndarray:
    if name == CLOCK:
        return np.interp(times / 60, np.arange(len(fitted)) + 0.5, fitted)
    return np.broadcast_to(fitted, (len(times), *np.shape(fitted)))


def _median_by_minute(times: np.ndarray, remaining: np.ndarray) -> np.ndarray:
    """What remained of the training operations that had lasted each number of minutes."""
    minutes = np.unique(times // 60)
    medians = [np.median(remaining[times // 60 == minute]) for minute in minutes]
    return np.interp(np.arange(minutes[-1] + 1), minutes, medians)
