"""SFP-I: the minutes that remain of the operation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmsurg.scores.resampling import Draws, Scores
from mmsurg.tasks import long_term
from mmsurg.tasks.base import CLOCK, CONSTANT, ClipTask, register_task
from mmsurg.tasks.outputs import Curve, Decoded, Panel, Values
from mmsurg.tasks.tracks import is_labelled


@register_task
class RemainingDurationTask(ClipTask):
    """One number of minutes. A forecaster adds `remaining_low` and `remaining_high`."""

    name, title, output = "rsd", "Remaining duration", "remaining"

    def head_settings(self) -> dict[str, Any]:
        return {"type": "RSDHead", "unit": self["unit"]}

    def forecaster_output(self, role: str) -> str | None:
        return self.output

    def examples(self, targets: np.ndarray) -> np.ndarray:
        return np.ones((1, len(self.classes)), bool)  # No class is learned, so none can be absent.

    def fit_blind(self, times: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        """The clock is what remained of the operations that had lasted each number of minutes."""
        minutes = np.unique(times // 60)
        medians = [np.median(targets[times // 60 == minute]) for minute in minutes]
        clock = np.interp(np.arange(minutes[-1] + 1), minutes, medians)
        return {CONSTANT: np.median(targets, 0), CLOCK: clock}

    def predict_blind(self, name: str, fitted: Any, times: np.ndarray) -> np.ndarray:
        if name == CLOCK:
            return np.interp(times / 60, np.arange(len(fitted)) + 0.5, fitted)
        return super().predict_blind(name, fitted, times)

    def scores(self, prediction: np.ndarray, target: np.ndarray, draws: Draws, **_: Any) -> Scores:
        error = draws.mean(np.abs(prediction - target))
        return {"MAE": error} | ({"MAE_unit": error / self["unit"]} if self.is_published else {})

    def score_columns(self) -> list[str]:
        return ["MAE", "MAE_unit"] if self.is_published else ["MAE"]

    def output_columns(self, output: str) -> list[str]:
        return [output.replace("remaining", "remaining_minutes")]

    def decode(self, values: Values) -> Decoded:
        return {}

    def captions(self, values: Values) -> list[Sequence[str]]:
        texts = [f"About {minutes:.0f} min left" for minutes in values["remaining"]]
        if "remaining_low" in values:
            bands = zip(texts, values["remaining_low"], values["remaining_high"], strict=True)
            texts = [f"{text} ({low:.0f} to {high:.0f})" for text, low, high in bands]
        return [texts]

    def panels(self, values: Values, truth: np.ndarray | None) -> list[Panel]:
        title, band, true, lines = "Remaining time", None, None, [values["remaining"]]
        if "remaining_low" in values:
            band = values["remaining_low"], values["remaining_high"]
            title, lines = f"{title}, with its 80% interval", [*lines, *band]
        if truth is not None and is_labelled(truth).any():
            minutes = long_term.remaining_minutes(truth, np.arange(len(truth)) + 1)
            true = np.where(minutes > 0, minutes, np.nan)
            title, lines = f"{title} (dashed: true)", [*lines, true]
        top = max(float(np.ceil(np.nanmax(lines))), 1)
        return [Curve(title, values["remaining"], " min", top, band, true)]
