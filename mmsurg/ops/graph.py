"""The graph over a clip's centroids (SurgFUTR Eq. 4 to 6)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsurg.ops.precision import in_float32


@torch.no_grad()
@in_float32
def centroid_adjacency(nodes: Tensor, *, temperature: float, threshold: float) -> Tensor:
    """bool [B, K, K] for nodes [B, K, D]: row i marks the nodes that i listens to, and itself."""
    unit = F.normalize(nodes, dim=-1)
    # The matrix-product form loses the small distances between close centroids.
    distance = torch.cdist(unit, unit, compute_mode="donot_use_mm_for_euclid_dist")
    itself = torch.eye(nodes.shape[1], dtype=torch.bool, device=nodes.device)
    return ((-distance / temperature).softmax(-1) > threshold) | itself
