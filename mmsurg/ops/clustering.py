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
    tokens: Tensor, saliency: Tensor, count: int, *, strength: float = 1.0, rounds: int = 3
) -> tuple[Tensor, Tensor]:
    """Centroids [B, K, D] and the plan [B, N, K] for tokens [B, T, H, W, D].

    `saliency` [B, T, H, W] sums to 1 in each clip. Seed k is the most salient token of region k,
    so slot k means the same place in every clip and every model. The plan has no gradient.
    """
    _, steps, height, width, _ = tokens.shape
    tokens, saliency = tokens.flatten(1, 3), saliency.flatten(1)
    with torch.no_grad():
        regions = region_masks(count, height, width, tokens.device).repeat(1, steps)
        seed_index = saliency[:, None].where(regions, -1.0).argmax(-1)
        seeds = tokens.take_along_dim(seed_index[..., None], dim=1)
        cost = -tokens @ F.normalize(seeds, dim=-1).mT
        # Scaled within each clip, so that a clip's result does not depend on its batch.
        cost = cost - cost.amin((1, 2), keepdim=True)
        cost = cost / cost.amax((1, 2), keepdim=True).clamp_min(1e-12)
        uniform = cost.new_full((count,), 1 / count)
        plan = sinkhorn(cost, saliency, uniform, strength=strength, rounds=rounds)
    return (plan * count).mT @ tokens, plan
