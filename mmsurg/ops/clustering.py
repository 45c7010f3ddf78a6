"""SurgFUTR's state encoder (Eq. 1 to 3): tokens to K centroids by optimal transport."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsurg.ops.precision import in_float32


@in_float32
def sinkhorn(
    cost: Tensor, row_mass: Tensor, column_mass: Tensor, *, strength: float = 1.0, rounds: int = 3
) -> Tensor:
    """The transport plan [..., N, K] after `rounds` scalings of rows, then columns.

    `cost` is [..., N, K], `row_mass` [..., N] and `column_mass` [..., K]. `strength` is lambda.
    """
    # Logarithms keep a large strength from emptying a row.
    plan = -strength * cost
    log_rows = row_mass.clamp_min(torch.finfo(plan.dtype).tiny).log().unsqueeze(-1)
    log_columns = column_mass.log().unsqueeze(-2)
    for _ in range(rounds):
        plan = plan.log_softmax(-1) + log_rows
        plan = plan.log_softmax(-2) + log_columns
    return plan.exp()


@lru_cache
def region_masks(count: int, height: int, width: int, device: torch.device | None = None) -> Tensor:
    """Split a grid into `count` rectangles of about equal area: bool [count, height * width].

    Regions share cells only where the grid is too coarse to give each its own.
    """
    bands = min(max(round((count * height / width) ** 0.5), 1), count, height)
    masks = torch.zeros(count, height, width, dtype=torch.bool)
    for band in range(bands):
        first, end = band * count // bands, (band + 1) * count // bands
        rows = _share(band, bands, height)
        for region in range(first, end):
            masks[region, rows, _share(region - first, end - first, width)] = True
    return masks.flatten(1).to(device)


def _share(part: int, parts: int, length: int) -> slice:
    start = part * length // parts
    return slice(start, max((part + 1) * length // parts, start + 1))


@in_float32
def cluster_tokens(
    tokens: Tensor, saliency: Tensor, count: int, *, sharpness: float, rounds: int = 3
) -> tuple[Tensor, Tensor]:
    """Centroids [B, K, D] and the plan [B, N, K] for tokens [B, T, H, W, D] of any scale.

    `saliency` [B, T, H, W] sums to 1 in each clip. The cost is the cosine between tokens from which
    the clip's mean is taken, and `sharpness` is lambda for a cost of standard deviation 1. The plan
    has no gradient and ignores the tokens' scale and offset. No clip depends on its batch.
    """
    tokens = tokens.flatten(1, 3)
    mean = tokens.mean(1, keepdim=True)
    centred = tokens - mean
    lengths, offset = centred.norm(dim=-1, keepdim=True), mean.norm(dim=-1, keepdim=True)
    # Differences this small, as in a blank clip, are rounding errors and must not be magnified.
    floor = 1e-4 * offset + 1e-12
    with torch.no_grad():
        directions = centred / lengths.maximum(floor)
        cost = -directions @ _seeds(directions, saliency, count).mT
        cost = cost / cost.std((1, 2), keepdim=True).clamp_min(1e-3)
        plan = _plan(cost, saliency, sharpness, rounds)
    # What all tokens share is kept, but may weigh no more than what tells them apart.
    spread = lengths.mean(1, keepdim=True).maximum(floor)
    centroids = (plan * count).mT @ centred / spread + mean / offset.maximum(spread)
    return centroids * tokens.shape[-1] ** 0.5, plan


@in_float32
def cluster_tokens_as_published(
    tokens: Tensor, saliency: Tensor, count: int, *, strength: float = 1.0, rounds: int = 3
) -> tuple[Tensor, Tensor]:
    """As `cluster_tokens`, with the authors' cost: a dot product that is scaled to [0, 1].

    At their lambda (`strength`) of 1 the plan is nearly uniform, so the centroids are nearly equal.
    """
    tokens = tokens.flatten(1, 3)
    with torch.no_grad():
        cost = -tokens @ F.normalize(_seeds(tokens, saliency, count), dim=-1).mT
        # Scaled within each clip, so that a clip's result does not depend on its batch.
        cost = cost - cost.amin((1, 2), keepdim=True)
        cost = cost / cost.amax((1, 2), keepdim=True).clamp_min(1e-12)
        plan = _plan(cost, saliency, strength, rounds)
    return (plan * count).mT @ tokens, plan


def _seeds(tokens: Tensor, saliency: Tensor, count: int) -> Tensor:
    """Seed k is the most salient token of region k, so slot k means one place in every model."""
    _, steps, height, width = saliency.shape
    regions = region_masks(count, height, width, tokens.device).repeat(1, steps)
    index = saliency.flatten(1)[:, None].where(regions, -1.0).argmax(-1)
    return tokens.take_along_dim(index[..., None], dim=1)


def _plan(cost: Tensor, saliency: Tensor, strength: float, rounds: int) -> Tensor:
    uniform = cost.new_full(cost.shape[-1:], 1 / cost.shape[-1])
    return sinkhorn(cost, saliency.flatten(1), uniform, strength=strength, rounds=rounds)
