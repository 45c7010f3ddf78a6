"""The graph over a clip's centroids (SurgFUTR Eq. 4 to 6)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsurg.ops.precision import in_float32


@in_float32
def centred_cosines(nodes: Tensor) -> Tensor:
    """[B, K, K] for nodes [B, K, D]. What all of a clip's nodes share does not count."""
    unit = F.normalize(nodes - nodes.mean(1, keepdim=True), dim=-1)
    return unit @ unit.mT


@torch.no_grad()
def nearest_adjacency(nodes: Tensor, neighbours: int) -> Tensor:
    """bool [B, K, K] for nodes [B, K, D]: row i marks node i and its nearest `neighbours`."""
    slots = torch.arange(nodes.shape[1], device=nodes.device)
    itself = slots[:, None] == slots
    # Equal nodes are common in a coarse grid. Rounding errors must not choose among them.
    nearest = (centred_cosines(nodes) - 1e-5 * slots).masked_fill(itself, -2).topk(neighbours)
    return (nearest.indices[..., None] == slots).any(-2) | itself


@torch.no_grad()
@in_float32
def centroid_adjacency(nodes: Tensor, *, temperature: float, threshold: float) -> Tensor:
    """As `nearest_adjacency`, by the paper's rule. A row may mark no other node, or all of them."""
    unit = F.normalize(nodes, dim=-1)
    # Not cdist: its quick form loses small distances between close centroids, and ONNX lacks it.
    distance = (unit[:, :, None] - unit[:, None]).norm(dim=-1)
    itself = torch.eye(nodes.shape[1], dtype=torch.bool, device=nodes.device)
    return ((-distance / temperature).softmax(-1) > threshold) | itself
