"""Means over a global batch, of which each process holds an equal share.

DDP averages the processes' gradients. That is right for a plain mean, but a weighted mean must be
divided by the weight of the whole batch, or the result would depend on the number of processes.
"""

import torch.nn.functional as F
from mmengine.dist import all_reduce
from torch import Tensor


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """0 if all weights are. While gradients are on, every process must call it."""
    total = weights.sum().to(values.dtype)
    if values.requires_grad:
        all_reduce(total, "mean")
    return (values * weights).sum() / total.clamp(min=1e-12)


def labelled_mean(values: Tensor, labels: Tensor) -> Tensor:
    """The mean of the values whose label, of the same shape, is not -1."""
    return weighted_mean(values, labels >= 0)


def labelled_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """`logits` is [..., classes] and `labels` [...]."""
    each = F.cross_entropy(logits.flatten(0, -2), labels.flatten().clamp(min=0), reduction="none")
    return labelled_mean(each, labels.flatten())
