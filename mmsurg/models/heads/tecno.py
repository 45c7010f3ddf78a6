"""TeCNO's temporal model (Czempiel et al. 2020): a multi-stage TCN that sees only the past."""

from collections.abc import Mapping, Sequence

import torch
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
    def forward(self, features: Tensor, seconds: Tensor | None = None) -> dict[str, Tensor]:
        return self._run(features, self.first_state(len(features)))[0]

    def first_state(self, batch: int = 1) -> list[Tensor]:
        """The recent inputs of each dilated layer."""
        layers = (layer for layer in self.modules() if isinstance(layer, _DilatedLayer))
        return [layer.pointwise.weight.new_zeros(batch, *layer.past) for layer in layers]

    @in_float32
    def step(
        self, features: Tensor, second: Tensor, state: Sequence[Tensor]
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        return self._run(features, state)

    def _run(
        self, features: Tensor, state: Sequence[Tensor]
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        x, logits, next_state = features.mT, [], list[Tensor]()
        for first, *layers, last in map(nn.Module.children, self.stages):
            x = first(x)
            for layer in layers:
                x, recent = layer(x, state[len(next_state)])
                next_state.append(recent)
            logits.append(last(x).mT)
            x = logits[-1].softmax(-1).mT
        return {"logits": logits[-1], "stages": torch.stack(logits, 2)}, next_state

    def answers(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {"probabilities": outputs["logits"].softmax(-1)}

    def loss(self, outputs: Mapping[str, Tensor], truth: Mapping[str, Tensor]) -> dict[str, Tensor]:
        each_stage = truth["label"][..., None].expand(outputs["stages"].shape[:-1])
        return {"loss_phase": labelled_cross_entropy(outputs["stages"], each_stage)}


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
