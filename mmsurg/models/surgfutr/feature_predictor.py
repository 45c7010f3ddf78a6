"""Predicting the next clip's pooled features."""

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.ops import in_float32


@MODELS.register_module()
class GRUFeaturePredictor(nn.Module):
    """Reads steps [B, T, D], then rolls out as many on its own output."""

    def __init__(self, *, in_channels: int, hidden_channels: int = 1024) -> None:
        super().__init__()
        self.gru = nn.GRU(in_channels, hidden_channels, batch_first=True)
        self.readout = nn.Linear(hidden_channels, in_channels)

    @in_float32
    def forward(self, steps: Tensor) -> Tensor:
        predicted, state, read = [], None, steps
        for _ in range(steps.shape[1]):
            output, state = self.gru(read, state)
            read = self.readout(output[:, -1:])
            predicted.append(read)
        return torch.cat(predicted, 1)
