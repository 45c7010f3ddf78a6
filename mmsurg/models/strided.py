"""A temporal head that runs on every few seconds of a video."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor

from mmsurg.datasets import SurgeryDataset
from mmsurg.errors import UserError
from mmsurg.models.interfaces import Outputs, TemporalHead, named_outputs
from mmsurg.models.parts import build_part
from mmsurg.models.probe import Standardise


@MODELS.register_module()
class StridedHead(TemporalHead):
    """Gives a head standardised features, each the mean of `stride` seconds, `stride` apart.

    The head then sees `stride` times as far, and trains that much quicker, since a training step
    takes one random offset. In evaluation it runs at every offset, so each second has an answer.

    Args:
        in_channels: The width of the features.
        num_classes: The number of phases.
        head: A `TemporalHead`.
        stride: In seconds.
        causal: Passed on to the head.

    Shape:
        Input: features (B, T, in_channels). Output: the head's, each (B, T, ...).
    """

    def __init__(
        self,
        *,
        in_channels: int,
        num_classes: int,
        head: Mapping[str, Any],
        stride: int = 1,
        causal: bool = True,
    ) -> None:
        super().__init__(in_channels, num_classes)
        if stride < 1:
            raise UserError(f"A StridedHead's stride must be at least 1, not {stride}.")
        sizes = {"in_channels": in_channels, "num_classes": num_classes}
        self.head = build_part(head, TemporalHead, causal=causal, **sizes)
        self.stride, self.causal = stride, self.head.causal
        self.standardise = Standardise(in_channels)

    def before_training(self, dataset: SurgeryDataset) -> None:
        self.standardise.learn(dataset)

    def forward(self, features: Tensor, seconds: Tensor) -> Outputs:
        stride, length = self.stride, features.shape[1]
        ahead = 0 if self.causal else stride // 2
        padded = F.pad(self.standardise(features), (0, 0, stride - 1 - ahead, ahead))
        offsets = range(min(stride, length))
        outputs = {"is_answered": features.new_zeros(features.shape[:2])}
        for offset in [int(torch.randint(len(offsets), ()))] if self.training else offsets:
            means = padded[:, offset:].unfold(1, stride, stride).mean(-1)
            for name, value in named_outputs(self.head(means, seconds[:, offset::stride])).items():
                if name not in outputs:
                    outputs[name] = value.new_zeros(len(value), length, *value.shape[2:])
                outputs[name][:, offset::stride] = value
            outputs["is_answered"][:, offset::stride] = 1
        return outputs

    def initial_state(self) -> list[Tensor]:
        """The last features, then the head's state for each offset, the next one first."""
        recent = self.standardise.mean.new_zeros(1, self.stride, self.in_channels)
        return [recent, *(torch.stack([s] * self.stride) for s in self.head.initial_state())]

    def step(
        self, features: Tensor, seconds: Tensor, state: list[Tensor]
    ) -> tuple[Tensor | Outputs, list[Tensor]]:
        recent, *queues = state
        recent = torch.cat([recent[:, 1:], self.standardise(features)], 1)
        outputs, newest = self.head.step(recent.mean(1, True), seconds, [q[0] for q in queues])
        queues = [torch.cat([q[1:], s[None]]) for q, s in zip(queues, newest, strict=True)]
        return outputs, [recent, *queues]

    def loss(self, outputs: Outputs, targets: Outputs) -> dict[str, Tensor]:
        labels = targets["label"]
        is_answered = outputs["is_answered"].view(*labels.shape[:2], *[1] * (labels.ndim - 2))
        return self.head.loss(outputs, {**targets, "label": labels.where(is_answered > 0, -1)})

    def predict(self, outputs: Outputs) -> dict[str, Tensor]:
        return self.head.predict(outputs)

    def notes(self) -> list[str]:
        return self.head.notes()
