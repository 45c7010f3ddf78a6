"""From a feature map [B, D, T, H, W] to one vector a clip, and figures for the log."""

from collections.abc import Mapping, Sequence
from typing import Literal

import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.models.interfaces import TrainingCallbacks
from mmsurg.models.surgfutr.graph_attention import BatchedGATv2, GraphRule, edge_list
from mmsurg.models.tokens import Pooling, as_tokens


@MODELS.register_module()
class PooledSteps(nn.Module):
    """Pools each time step over the picture, and lays the steps side by side.

    Args:
        in_shape: (D, T, H, W). The recognizer fills it in.
        pooling: The "mean" of the patches, or each channel's "max", which keeps a small instrument.

    Shape:
        Input: (B, D, T, H, W). Output: (B, D * T).
    """

    def __init__(self, *, in_shape: Sequence[int], pooling: Pooling = "mean") -> None:
        super().__init__()
        self.pooling, self.out_channels = pooling, in_shape[0] * in_shape[1]

    def forward(self, x: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return as_tokens(x).pooled_steps(self.pooling).mT.flatten(1), {}


@MODELS.register_module()
class StateGraph(nn.Module, TrainingCallbacks):
    """SurgFUTR's state graph: one GATv2 layer over each state's centroids.

    Args:
        in_shape: (D, states, K, 1). The recognizer fills it in.
        heads: Attention heads.
        head_channels: The width of each head.
        neighbours: As in `GraphRule`, and so are `temperature` and `threshold`.
        pooling: "flatten" lays the K nodes side by side, as the paper does. "max" takes each
            channel's maximum over them, which leaves the decoder K times fewer weights to learn.
        average: Average several states, as the paper does, or else lay them side by side.

    Shape:
        Input: (B, D, states, K, 1). Output: (B, `out_channels`).
    """

    def __init__(
        self,
        *,
        in_shape: Sequence[int],
        heads: int = 4,
        head_channels: int = 64,
        neighbours: int | None = None,
        temperature: float | None = None,
        threshold: float | None = None,
        pooling: Literal["flatten", "max"] = "flatten",
        average: bool = True,
    ) -> None:
        super().__init__()
        self.graph = GraphRule(in_shape[2] * in_shape[3], neighbours, temperature, threshold)
        self.pooling, self.average = pooling, average
        width = heads * head_channels
        self.project = nn.Linear(in_shape[0], width)
        self.attention = BatchedGATv2(width, heads, head_channels)
        nodes = self.graph.num_nodes if pooling == "flatten" else 1
        self.out_channels = width * nodes * (1 if average else in_shape[1])

    def forward(self, x: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        nodes = self.project(x.flatten(3).movedim(1, -1).flatten(0, 1))
        links = self.graph(nodes)
        states = F.elu(self.attention(nodes, edge_list(links)))
        statistics = {"graph_neighbours": links.sum(-1).float().mean() - 1}
        states = (states.amax(1) if self.pooling == "max" else states).reshape(
            len(x), x.shape[2], -1
        )
        return states.mean(1) if self.average else states.flatten(1), statistics

    def diagnose(self, logged: Mapping[str, float]) -> list[str]:
        others, kept = self.graph.num_nodes - 1, logged.get("graph_neighbours")
        if kept is None or not self.graph.is_published or 0.05 < kept / others < 0.85:
            return []
        return [
            f"The state graph is nearly {'empty' if kept < others / 2 else 'complete'}: a centroid "
            f"has {kept:.1f} neighbours of {others}. Use the default graph, not the published one "
            "(see docs/surgfutr.md)."
        ]
