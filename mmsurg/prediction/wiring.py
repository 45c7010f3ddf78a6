"""Each kind of model as a module from frames to named answers. Streams and ONNX share these."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmsurg.models import StateChangeHead
from mmsurg.tasks import CLIP_SECONDS, clip_moments, frame_offsets


class ClipAnswers(nn.Module):
    """uint8 RGB clips [n, frames, size, size, 3] to answers [n, ...]."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, record: Mapping[str, Any]) -> None:
        super().__init__()
        self.model, self.task, self.sampling = model, record["task"], record["sampling"]
        self.sees_future = getattr(model, "predicts_from_future", False)
        for name, default in (("mean", 0), ("std", 1)):
            values = record["preprocessing"][name] or [default] * 3
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def moments(self, kind: str) -> np.ndarray:
        """Spaced as in training, except that images cannot be spaced like video."""
        seconds = self.task.get("seconds", CLIP_SECONDS)
        known = self.sampling.get(kind) or self.sampling.get("images")
        count = len(next(iter(self.sampling.values()))["offsets"])
        offsets = np.array(known["offsets"]) if known else frame_offsets("images", count, seconds)
        return np.r_[clip_moments(offsets, seconds), offsets + 1 if self.sees_future else []]

    def normalised(self, clips: Tensor) -> Tensor:
        """The model's own input, [n, clips, 3, T, size, size]."""
        pairs = ((clips - self.mean) / self.std).unflatten(1, (1 + self.sees_future, -1))
        return pairs.movedim(-1, 2)

    def forward(self, clips: Tensor) -> dict[str, Tensor]:
        features = self.model.features(self.normalised(clips))
        head, name = self.model.cls_head, self.task["name"]
        if isinstance(head, StateChangeHead):
            return {"probabilities": head(features).logits.softmax(-1)}
        if self.task.get("is_told_horizon"):
            asked = ([{"horizon": seconds}] * len(clips) for seconds in self.task["horizons"])
            return {"probabilities": torch.stack([head.answer(features, a) for a in asked], 1)}
        names = {"rsd": "remaining", "transition": "minutes_until"}
        return {names.get(name, "probabilities"): head.answer(features)}


def step_answers(
    head: Any, features: Tensor, second: Tensor, state: Sequence[Tensor]
) -> tuple[dict[str, Tensor], list[Tensor]]:
    """The answers for `features` [1, channels] at `second` [1], and the next state."""
    outputs, state = head.step(features[None], second[None], state)
    return {name: value[0] for name, value in head.answers(outputs).items()}, list(state)
