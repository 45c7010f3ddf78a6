"""Tool presence: which tools are in view in each second."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from mmsurg.errors import UserError
from mmsurg.ops.losses import labelled_mean
from mmsurg.scores.resampling import Draws, Scores, known_mean
from mmsurg.tasks.base import SequenceTask, register_task
from mmsurg.tasks.outputs import Decoded, Panel, Strips, Values, list_present
from mmsurg.tasks.tracks import Tracks


@register_task
class ToolPresenceTask(SequenceTask):
    """A probability for each class of a multi-label track, scored by average precision."""

    name, title = "tool_presence", "Tool presence"

    def targets(self, tracks: Tracks, seconds: np.ndarray) -> dict[str, np.ndarray]:
        # In a single-label track, a second with no tool cannot be told from an unlabelled one.
        if tracks[self.track].ndim != 2:
            raise UserError(
                f"The {self.track} track has one label for each second, and tool presence needs a "
                "column of 0 and 1 for each of several tools. Add those, or correct data.track."
            )
        return super().targets(tracks, seconds)

    @staticmethod
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        errors = F.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none")
        return labelled_mean(errors, labels)

    @staticmethod
    def probabilities(logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def scores(self, prediction: np.ndarray, target: np.ndarray, draws: Draws, **_: Any) -> Scores:
        """In percent, over all seconds together. A tool that never appears is not in the mean."""
        by_tool = {
            f"AP_{tool}": 100 * draws.average_precision(target[:, index] == 1, prediction[:, index])
            for index, tool in enumerate(self.classes)
        }
        return {"mAP": known_mean(list(by_tool.values()))} | by_tool

    def score_columns(self) -> list[str]:
        return ["mAP", *(f"AP_{tool}" for tool in self.classes)]

    def predicted_track(self, values: Values) -> np.ndarray:
        return (values["probabilities"] > 0.5).astype(int)

    def decode(self, values: Values) -> Decoded:
        columns = zip(self.classes, self.predicted_track(values).T, strict=True)
        return {f"{self.track}:{tool}": (ids, ["absent", "present"]) for tool, ids in columns}

    def captions(self, values: Values) -> list[Sequence[str]]:
        return [list_present("In view", self.predicted_track(values) == 1, self.classes)]

    def panels(self, values: Values, truth: np.ndarray | None) -> list[Panel]:
        return [Strips("Chance that each tool is in view", values["probabilities"], self.classes)]
