"""TeCNO's temporal model (Czempiel et al. 2020): a multi-stage TCN that sees only the past."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.models.losses.labelled import labelled_cross_entropy
from mmsurg.ops import in_float32


@MODELS.register_module()
class TeCNOHead(nn.Module):
    """Features [b, T, in_channels] to `logits` [b, T, classes], and those of all `stages`.

    Each stage refines the probabilities of the one before, and sees 2 ** (layers + 1) - 1 steps.
    """

    causal = True

    def __init__(
        self,
        *,
        in_channels: int,
        num_classes: int,
        width: int = 64,
        stages: int = 2,
        layers: int = 8,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.in_channels, self.num_classes = in_channels, num_classes
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(num_classes if stage else in_channels, width, 1),
                *(_DilatedLayer(width, 2**layer, dropout) for layer in range(layers)),
                nn.Conv1d(width, num_classes, 1),
            )
            for stage in range(stages)
        )

    @in_float32
    def forward(self, features: Tensor) -> dict[str, Tensor]:
        x, logits = features.mT, []
        for stage in self.stages:
            logits.append(stage(x).mT)
            x = logits[-1].softmax(-1).mT
        return {"logits": logits[-1], "stages": torch.stack(logits, 2)}

    def loss(
        self, outputs: Mapping[str, Tensor], labels: Tensor, progress: Tensor
    ) -> dict[str, Tensor]:
        each_stage = labels[..., None].expand(outputs["stages"].shape[:-1])
        return {"loss_phase": labelled_cross_entropy(outputs["stages"], each_stage)}


class _DilatedLayer(nn.Module):
    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.past = 2 * dilation
        self.dilated = nn.Conv1d(width, width, 3, dilation=dilation)
        self.pointwise = nn.Conv1d(width, width, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dropout(self.pointwise(self.dilated(F.pad(x, (self.past, 0))).relu()))
