"""GATv2 over a batch of small graphs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class BatchedGATv2(nn.Module):
    """One residual GATv2 layer, run once on the batch as a single graph."""

    def __init__(self, in_channels: int, heads: int, head_channels: int) -> None:
        from torch_geometric.nn import GATv2Conv  # Slow to import.

        super().__init__()
        self.conv = GATv2Conv(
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
