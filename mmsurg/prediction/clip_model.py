"""A clip model as a module from frames to named outputs. Predicting, streams and ONNX share it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmsurg.models.interfaces import ClipRecognizer
from mmsurg.tasks import ClipTask
from mmsurg.tasks.clips import CLIP_SECONDS, clip_moments, frame_offsets


class ClipModel(nn.Module):
    """uint8 RGB clips [n, frames, size, size, 3] to outputs [n, ...].

    Args:
        model: The trained model.
        task: Turns its scores into named outputs.
        record: Its checkpoint's record, for the spacing of frames and their mean and std.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, model: ClipRecognizer, task: ClipTask, record: Mapping[str, Any]) -> None:
        super().__init__()
        self.model, self.task, self.sampling = model, task, record["sampling"]
        self.sees_future = model.predicts_from_future
        for name, default in (("mean", 0), ("std", 1)):
            values = record["preprocessing"][name] or [default] * 3
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def moments(self, kind: str) -> np.ndarray:
        """Spaced as in training, except that images cannot be spaced like video."""
        seconds = self.task.settings.get("seconds", CLIP_SECONDS)
        known = self.sampling.get(kind) or self.sampling.get("images")
        count = len(next(iter(self.sampling.values()))["offsets"])
        offsets = np.array(known["offsets"]) if known else frame_offsets("images", count, seconds)
        return np.r_[clip_moments(offsets, seconds), offsets + 1 if self.sees_future else []]

    def normalised(self, clips: Tensor) -> Tensor:
        """The model's own input, [n, clips, 3, T, size, size]."""
        pairs = ((clips - self.mean) / self.std).unflatten(1, (1 + self.sees_future, -1))
        return pairs.movedim(-1, 2)

    def forward(self, clips: Tensor) -> dict[str, Tensor]:
        features, head = self.model.features(self.normalised(clips)), self.model.cls_head
        each = [
            head.scores(features, [seconds] * len(clips)) for seconds in self.task.told_horizons
        ]
        return {self.task.output: torch.stack(each, 1) if each else head.scores(features)}

    def notes(self, kind: str) -> list[str]:
        notes = []
        if self.sees_future:
            notes.append("This teacher looks 4 s ahead, so its answers are no forecast.")
        if kind == "images" and (self.moments("video") % 1).any() and kind not in self.sampling:
            notes.append("The model was trained on video, and sees 1 fps images spaced otherwise.")
        return notes
