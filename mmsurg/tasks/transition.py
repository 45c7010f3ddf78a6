"""SFP-II and SFP-III: the minutes until each phase or step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmsurg.scores.resampling import Draws, Scores
from mmsurg.scores.sfpbench import transition_scores
from mmsurg.tasks.base import CONSTANT, ClipTask, register_task
from mmsurg.tasks.outputs import Decoded, Panel, Ribbon, Strips, Values, name_each

# A wait this near the horizon means "not within it".
_DUE_SHARE = 0.9


@register_task
class TransitionTask(ClipTask):
    """Minutes [horizons, classes], each capped at its horizon.

    The current class is the one with the shortest wait, unless there are `probabilities` too.
    """

    name, title, output = "transition", "Time until each class", "minutes_until"

    def head_settings(self) -> dict[str, Any]:
        return {"type": "TransitionHead", "horizons": self["horizons"]} | super().head_settings()

    def forecaster_output(self, role: str) -> str | None:
        return None if self.is_published else f"{self.output}_{role}"

    def examples(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, np.argmax(self["horizons"])] < np.float32(max(self["horizons"]))

    def fit_blind(self, times: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        if self.is_published:
            return {CONSTANT: np.median(targets, 0)}
        # Half of wMAE's weight lies on the horizon itself, so no constant does better.
        return {CONSTANT: np.broadcast_to(np.array(self["horizons"])[:, None], targets.shape[1:])}

    def scores(self, prediction: np.ndarray, target: np.ndarray, draws: Draws, **_: Any) -> Scores:
        """`main` chooses the checkpoint: wMAE if there is one, and else MAE."""
        scores = transition_scores(prediction, target, self["horizons"], draws)
        main = scores[self.score_columns()[0]]
        return scores | {"main": np.where(np.isnan(main), scores["MAE"], main)}

    def score_columns(self) -> list[str]:
        main = "MAE" if self.is_published else "wMAE"
        others = [] if self.is_published else ["inMAE", "oMAE", "eMAE", "pMAE", "MAE"]
        return [main, *(f"{main}_{h:g}min" for h in self["horizons"]), *others]

    def output_columns(self, output: str) -> list[str]:
        columns = [f"{self.output}:{self.track}:{name}" for name in self.classes]
        return [f"{column}:within_{h:g}" for h in self["horizons"] for column in columns]

    def decode(self, values: Values) -> Decoded:
        waits = self._longest_waits(values)
        current = values.get("probabilities", -waits).argmax(-1)
        others = np.where(np.arange(len(self.classes)) == current[:, None], np.inf, waits)
        is_due = others.min(-1) < _DUE_SHARE * max(self["horizons"])
        following = np.where(is_due, others.argmin(-1), -1)
        return {
            self.track: (current, self.classes),
            f"next {self.track}": (following, self.classes),
        }

    def captions(self, values: Values) -> list[Sequence[str]]:
        current, (following, names) = self.decode(values).values()
        title = "Next step" if self.track == "step" else "Next"
        return [name_each(*current), name_each(following, [f"{title}: {name}" for name in names])]

    def panels(self, values: Values, truth: np.ndarray | None) -> list[Panel]:
        ribbons = (Ribbon(t.capitalize(), *labels) for t, labels in self.decode(values).items())
        most = max(self["horizons"])
        title = f"How soon each {self.track} comes, within {most:g} min"
        return [*ribbons, Strips(title, 1 - self._longest_waits(values) / most, self.classes)]

    def notes(self) -> list[str]:
        if not self.is_published:
            return []
        return ["A published-protocol wait is for whichever class comes, not the one named."]

    def _longest_waits(self, values: Values) -> np.ndarray:
        return values[self.output][:, np.argmax(self["horizons"])]
