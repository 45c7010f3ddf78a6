"""TeCNO's temporal model (Czempiel et al. 2020): a multi-stage TCN that sees only the past."""

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.models.interfaces import Outputs, TemporalHead
from mmsurg.ops import in_float32


@MODELS.register_module()
class TeCNOHead(TemporalHead):
    """Each stage refines the probabilities of the one before.

    Args:
        in_channels: The width of the features.
        num_classes: The number of phases.
        width: The channels of each convolution.
        stages: The number of stages.
        layers: Dilated layers in a stage, which then sees 2 ** (layers + 1) - 1 seconds.
        dropout: Applied to each layer's update.

    Shape:
        Input: features (B, T, in_channels). Output: `logits` (B, T, num_classes), and those of
        all `stages` (B, T, stages, num_classes).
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
        super().__init__(in_channels, num_classes)
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(num_classes if stage else in_channels, width, 1),
                *(_DilatedLayer(width, 2**layer, dropout) for layer in range(layers)),
                nn.Conv1d(width, num_classes, 1),
            )
            for stage in range(stages)
        )

    def forward(self, features: Tensor, seconds: Tensor | None = None) -> Outputs:
        return self.step(features, seconds, self.initial_state(len(features)))[0]

    def initial_state(self, batch: int = 1) -> list[Tensor]:
        """The recent inputs of each dilated layer."""
        layers = (layer for layer in self.modules() if isinstance(layer, _DilatedLayer))
        return [layer.pointwise.weight.new_zeros(batch, *layer.past) for layer in layers]

    @in_float32
    def step(
        self, features: Tensor, seconds: Tensor | None, state: list[Tensor]
    ) -> tuple[Outputs, list[Tensor]]:
        x, logits, next_state = features.mT, [], list[Tensor]()
        for first, *layers, last in map(nn.Module.children, self.stages):
            x = first(x)
            for layer in layers:
                x, recent = layer(x, state[len(next_state)])
                next_state.append(recent)
            logits.append(last(x).mT)
            x = self.task.probabilities(logits[-1]).mT
        return {"logits": logits[-1], "stages": torch.stack(logits, 2)}, next_state

    def loss(self, outputs: Outputs, targets: Outputs) -> dict[str, Tensor]:
        each = [self.task.loss(logits, targets["label"]) for logits in outputs["stages"].unbind(2)]
        return {"loss_cls": torch.stack(each).mean()}


class _DilatedLayer(nn.Module):
    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.past = (width, 2 * dilation)
        self.dilated = nn.Conv1d(width, width, 3, dilation=dilation)
        self.pointwise = nn.Conv1d(width, width, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, recent: Tensor) -> tuple[Tensor, Tensor]:
        window = torch.cat([recent, x], -1)
        change = self.dropout(self.pointwise(self.dilated(window).relu()))
        return x + change, window[..., x.shape[-1] :]
