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
    # Not cdist: its quick form loses small distances between close centroids, and ONNX lacks it.
    distance = (unit[:, :, None] - unit[:, None]).norm(dim=-1)
    itself = torch.eye(nodes.shape[1], dtype=torch.bool, device=nodes.device)
    return ((-distance / temperature).softmax(-1) > threshold) | itself
