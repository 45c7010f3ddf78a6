"""SurgFUTR's Algorithm 1: where each cluster's patches go in the future clip."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsurg.ops.precision import in_float32


@torch.no_grad()
@in_float32
def transition_matrix(
    tokens: Tensor, future_tokens: Tensor, plan: Tensor, future_plan: Tensor, *, top_k: int = 3
) -> Tensor:
    """[B, K, K] from tokens [B, N, D] and their assignments [B, N, K].

    Each row sums to 1, except that of a cluster with no patch, which is 0.
    """
    count = plan.shape[-1]
    affinity = F.normalize(tokens, dim=-1) @ F.normalize(future_tokens, dim=-1).mT
    similarity, match = affinity.topk(min(top_k, affinity.shape[-1]))
    destination = future_plan.argmax(-1).gather(1, match.flatten(1)).view_as(match)
    # Sums over one-hot rows, unlike scatter_add, give the same bits on every GPU run.
    arrivals = (F.one_hot(destination, count) * similarity.softmax(-1)[..., None]).sum(2)
    origin = F.one_hot(plan.argmax(-1), count).to(arrivals.dtype)
    return F.normalize(origin.mT @ arrivals, p=1, dim=-1)
