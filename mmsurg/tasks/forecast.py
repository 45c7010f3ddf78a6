"""The forecaster's task: the phase, the step, the waits and the remaining time, all at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmsurg.tasks import long_term
from mmsurg.tasks.base import register_task
from mmsurg.tasks.clips import Setting
from mmsurg.tasks.outputs import Decoded, Panel, Values
from mmsurg.tasks.phase import PhaseTask
from mmsurg.tasks.remaining_duration import RemainingDurationTask
from mmsurg.tasks.tracks import Tracks, at_seconds
from mmsurg.tasks.transition import TransitionTask


@register_task
class ForecastTask(PhaseTask):
    """Phase recognition with SFP-I to SFP-III, whose tasks present their parts of the outputs.

    Its "phase" is whichever track it is trained on. It covers steps if the dataset has them too.

    Args:
        settings: As for `Task`. To cover steps, it also has "steps", which lists their names.
    """

    name, title, blind_target = "forecast", "Phase recognition and forecast", "remaining"

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self.remaining = RemainingDurationTask(settings)
        self.waits = {"phase": TransitionTask(settings)}
        if settings.get("steps"):
            steps = {"track": "step", "classes": settings["steps"]}
            self.waits["step"] = TransitionTask(self.settings | steps)

    @classmethod
    def configure(cls, setting: Setting, horizons: Sequence[float] | None) -> dict[str, Any]:
        has_steps = "step" in setting.classes and setting.track != "step"
        return {
            "horizons": list(horizons or long_term.HORIZON_MINUTES),
            "step_track": "step" if has_steps else None,
            "steps": list(setting.classes["step"]) if has_steps else [],
        }

    @property
    def tracks(self) -> list[str]:
        return [task.track for task in self.waits.values()]

    def head_settings(self) -> dict[str, Any]:
        own = {"num_steps": len(self["steps"]), "horizons": self["horizons"]}
        return super().head_settings() | own

    def targets(self, tracks: Tracks, seconds: np.ndarray) -> dict[str, np.ndarray]:
        targets, times = super().targets(tracks, seconds), seconds + 1
        targets["remaining"] = long_term.remaining_minutes(tracks[self.track], times)
        for role, task in self.waits.items():
            labels = tracks[task.track]
            targets[f"{role}_waits"] = long_term.minutes_until(labels, times, len(task.classes))
        if "step" in self.waits:
            targets["step"] = at_seconds(tracks["step"], seconds)
        return targets

    def fit_blind(self, times: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        return self.remaining.fit_blind(times, targets)

    def output_columns(self, output: str) -> list[str]:
        if output.startswith("minutes_until_"):
            return self.waits[output.removeprefix("minutes_until_")].output_columns(output)
        if output == "step_probabilities":
            return [f"p:step:{name}" for name in self["steps"]]
        if output.startswith("remaining"):
            return self.remaining.output_columns(output)
        return super().output_columns(output)

    def decode(self, values: Values) -> Decoded:
        each = [task.decode(own).items() for task, own in self._by_track(values)]
        # The current classes come first, and then the next ones.
        return dict(item for items in zip(*each, strict=True) for item in items)

    def captions(self, values: Values) -> list[Sequence[str]]:
        each = [task.captions(own) for task, own in self._by_track(values)]
        lines = [line for lines in zip(*each, strict=True) for line in lines]
        return lines + self.remaining.captions(values)

    def panels(self, values: Values, truth: np.ndarray | None) -> list[Panel]:
        each = [task.panels(own, truth) for task, own in self._by_track(values)]
        current, following, nearness = zip(*each, strict=True)
        _, confidence = super().panels(values, truth)
        remaining = self.remaining.panels(values, truth)
        return [*current, confidence, *remaining, *following, nearness[0]]

    def _by_track(self, values: Values) -> list[tuple[TransitionTask, Values]]:
        names = {"phase": "probabilities", "step": "step_probabilities"}
        return [
            (task, {"probabilities": values[names[r]], task.output: values[f"{task.output}_{r}"]})
            for r, task in self.waits.items()
        ]
