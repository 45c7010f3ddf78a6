"""From a feature map [B, D, T, H, W] to one vector a clip, and figures for the log."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.models.surgfutr.graph_attention import BatchedGATv2, edge_list
from mmsurg.ops import centroid_adjacency


@MODELS.register_module()
class PooledSteps(nn.Module):
    """The spatial mean of each time step, side by side."""

    def __init__(self, *, in_shape: Sequence[int]) -> None:
        super().__init__()
        self.out_channels = in_shape[0] * in_shape[1]

    def forward(self, x: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return x.mean((3, 4)).flatten(1), {}


@MODELS.register_module()
class StateGraph(nn.Module):
    """SurgFUTR's state graph (Eq. 4 to 6). Several states are averaged after, or else joined."""

    def __init__(
        self,
        *,
        in_shape: Sequence[int],
        heads: int = 4,
        head_channels: int = 64,
        temperature: float = 0.05,
        threshold: float = 0.02,
        average: bool = True,
    ) -> None:
        super().__init__()
        self.temperature, self.threshold = temperature, threshold
        self.average = average
        width = heads * head_channels
        self.project = nn.Linear(in_shape[0], width)
        self.attention = BatchedGATv2(width, heads, head_channels)
        self.out_channels = width * in_shape[2] * in_shape[3] * (1 if average else in_shape[1])

    def forward(self, x: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        nodes = self.project(x.flatten(3).movedim(1, -1).flatten(0, 1))
        links = centroid_adjacency(nodes, temperature=self.temperature, threshold=self.threshold)
        states = F.elu(self.attention(nodes, edge_list(links)))
        statistics = {"graph_neighbours": links.sum(-1).float().mean() - 1}
        states = states.reshape(len(x), x.shape[2], -1)
        return states.mean(1) if self.average else states.flatten(1), statistics
