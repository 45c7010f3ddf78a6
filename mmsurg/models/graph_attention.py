"""GATv2 over a batch of small graphs."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATv2Conv


class BatchedGATv2(nn.Module):
    """One residual GATv2 layer, run once on the batch as a single graph."""

    def __init__(self, in_channels: int, heads: int, head_channels: int) -> None:
        super().__init__()
        self.conv = GATv2Conv(
            in_channels, head_channels, heads=heads, add_self_loops=False, residual=True
        )

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        """Nodes [B, K, D] to [B, K, heads * head_channels]."""
        return self.conv(nodes.flatten(0, 1), edges).unflatten(0, nodes.shape[:2])


def edge_list(adjacency: Tensor) -> Tensor:
    """[2, edges] of (sender, receiver), for adjacency [B, K, K] with a row for each receiver."""
    graph, receiver, sender = adjacency.nonzero(as_tuple=True)
    return torch.stack([sender, receiver]) + graph * adjacency.shape[1]
