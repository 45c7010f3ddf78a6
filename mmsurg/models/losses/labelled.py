"""Losses that leave out the seconds labelled -1, and are 0 if that leaves none."""

import torch.nn.functional as F
from torch import Tensor


def labelled_mean(values: Tensor, labels: Tensor) -> Tensor:
    is_labelled = labels >= 0
    return (values * is_labelled).sum() / is_labelled.sum().clamp(min=1)


def labelled_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """`logits` is [..., classes] and `labels` [...]."""
    each = F.cross_entropy(logits.flatten(0, -2), labels.flatten().clamp(min=0), reduction="none")
    return labelled_mean(each, labels.flatten())
