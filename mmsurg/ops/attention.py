"""Self-attention. On a CPU in bf16, torch's fused kernel takes three times as long as this one."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsurg.ops.precision import in_float32

# Weights that are worked on at once, so that they stay in the processor's cache.
_WEIGHTS_AT_ONCE = 2**22
# A row's weights are exact, and clear of overflow, while their sum is between these.
_LEAST_SUM, _MOST_SUM = 2.0**-60, 2.0**60


def self_attention(projected: Tensor) -> Tensor:
    """Queries, keys and values [B, N, 3, heads, channels] to [B, N, heads * channels]."""
    if projected.is_cpu and projected.dtype == torch.bfloat16:
        return _Tiled.apply(projected).flatten(2)
    queries, keys, values = _by_head(projected)
    return F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)


@torch.no_grad()
@in_float32
def saliency(queries: Tensor, keys: Tensor, prefix: int = 0) -> Tensor:
    """Attention's mean over heads and maximum over queries, scaled to sum 1: [B, N - prefix].

    Both inputs are [B, N, heads, channels]. The first `prefix` tokens are no patches.
    """
    heads = zip((queries * queries.shape[-1] ** -0.5).unbind(2), keys.unbind(2), strict=True)
    total = reduce(Tensor.add_, ((query @ key.mT).softmax(-1) for query, key in heads))
    return F.normalize(total.amax(1)[:, prefix:], p=1, dim=-1)


class _Tiled(torch.autograd.Function):
    """The weights are left unnormalised, and are worked out again for the backward pass."""

    @staticmethod
    def forward(ctx: Any, projected: Tensor) -> Tensor:
        queries, keys, values = _by_head(projected)
        result = torch.empty_like(projected[:, :, 0], memory_format=torch.contiguous_format)
        sums, mixed = queries.new_empty(*queries.shape[:3], 1), result.transpose(1, 2)

        def mix(shifted: bool) -> None:
            for tile, weights in _weights(queries, keys, shifted):
                torch.sum(weights, -1, keepdim=True, out=sums[tile])
                torch.div(weights @ values[tile], sums[tile], out=mixed[tile])

        # Taking off each row's maximum is as slow as a matrix product, and seldom needed.
        mix(shifted=False)
        ctx.shifted = not ((sums > _LEAST_SUM) & (sums < _MOST_SUM)).all()
        if ctx.shifted:
            mix(shifted=True)
        ctx.save_for_backward(projected, result, sums)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        projected, result, sums = ctx.saved_tensors
        (queries, keys, values), found = _by_head(projected), torch.empty_like(projected)
        for_queries, for_keys, for_values = _by_head(found)
        given, scale = gradient.transpose(1, 2) / sums, queries.shape[-1] ** -0.5
        means = (given * result.transpose(1, 2)).sum(-1, keepdim=True)
        for tile, weights in _weights(queries, keys, ctx.shifted):
            for_values[tile] = weights.mT @ given[tile]
            for_scores = (given[tile] @ values[tile].mT).sub_(means[tile]).mul_(weights)
            torch.mul(for_scores @ keys[tile], scale, out=for_queries[tile])
            torch.mul(for_scores.mT @ queries[tile], scale, out=for_keys[tile])
        return found


def _by_head(projected: Tensor) -> tuple[Tensor, ...]:
    return projected.permute(2, 0, 3, 1, 4).unbind()


def _weights(queries: Tensor, keys: Tensor, shifted: bool) -> Iterator[tuple[Any, Tensor]]:
    """The index of a few clips or heads, and the exponentials of their scores."""
    clips, heads, count, channels = queries.shape
    at_once = max(_WEIGHTS_AT_ONCE // count**2, 1)
    group = max(at_once // heads, 1)
    for clip in range(0, clips, group):
        for head in range(0, heads, at_once):
            tile = slice(clip, clip + group), slice(head, head + at_once)
            scores = (queries[tile] * (channels**-0.5 / math.log(2))) @ keys[tile].mT
            if shifted:
                scores -= scores.amax(-1, keepdim=True)
            # exp2 is three times as quick as exp.
            yield tile, scores.exp2_()
