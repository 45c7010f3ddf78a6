"""The graph over a clip's centroids, and GATv2 over a batch of such graphs."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.ops import centroid_adjacency, nearest_adjacency
from mmsurg.upstream.torch_geometric_import import import_gatv2

PUBLISHED_GRAPH = {"temperature": 0.05, "threshold": 0.02}


@dataclass(frozen=True)
class GraphRule:
    """Which centroids each one listens to: its nearest, or those that the paper's rule selects.

    Args:
        num_nodes: The centroids of a clip.
        neighbours: How many nearest others each one takes. The default is a quarter of them.
        temperature: The paper's tau. Giving it or `threshold` selects Eq. 4 to 6.
        threshold: The paper's theta.

    Shape:
        Input: nodes (B, K, D). Output: bool (B, K, K), with a row for each receiver.
    """

    num_nodes: int
    neighbours: int | None = None
    temperature: float | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.neighbours is None:
            return
        if self.is_published:
            raise UserError(
                "The published graph takes a temperature and a threshold, and no neighbours. Leave "
                "neighbours unset, or set model.published_state=False and leave out the others."
            )
        if not 0 < self.neighbours < self.num_nodes:
            raise UserError(
                f"neighbours must be from 1 to {self.num_nodes - 1}, not {self.neighbours}."
            )

    @property
    def is_published(self) -> bool:
        return self.temperature is not None or self.threshold is not None

    def __call__(self, nodes: Tensor) -> Tensor:
        if not self.is_published:
            return nearest_adjacency(nodes, self.neighbours or (self.num_nodes + 2) // 4)
        given = {k: v for k in PUBLISHED_GRAPH if (v := getattr(self, k)) is not None}
        return centroid_adjacency(nodes, **PUBLISHED_GRAPH | given)


class BatchedGATv2(nn.Module):
    """One residual GATv2 layer, run once on the batch as a single graph."""

    def __init__(self, in_channels: int, heads: int, head_channels: int) -> None:
        super().__init__()
        self.conv = import_gatv2()(
            in_channels, head_channels, heads=heads, add_self_loops=False, residual=True
        )

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        """Nodes [B, K, D] to [B, K, heads * head_channels]."""
        with_spare = F.pad(nodes.flatten(0, 1), (0, 0, 0, 1))
        return self.conv(with_spare, edges)[:-1].unflatten(0, nodes.shape[:2])


def edge_list(adjacency: Tensor) -> Tensor:
    """[2, edges] of (sender, receiver), for adjacency [B, K, K] with a row for each receiver.

    An absent edge leads to a spare last node: counting the edges would mean waiting for a GPU.
    """
    nodes = torch.arange(adjacency.shape[:2].numel(), device=adjacency.device).view(
        len(adjacency), -1
    )
    receivers = nodes[:, :, None].where(adjacency, nodes.numel())
    return torch.stack([nodes[:, None].expand_as(receivers), receivers]).flatten(1)
