"""mmaction2's ViT blocks, computed with less time and memory than their own `forward` takes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from mmaction.models.backbones.vit_mae import Block
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mmsurg.ops.attention import self_attention

# Few enough to stay in a CPU's cache.
_TOKENS_AT_ONCE = 1600


def in_groups(clips: Tensor, tokens_in_clip: int) -> Sequence[Tensor]:
    """The batch in the pieces that are quickest to work on."""
    return clips.split(max(_TOKENS_AT_ONCE // tokens_in_clip, 1) if clips.is_cpu else len(clips))


def run_blocks(
    blocks: Sequence[Block], x: Tensor, drop_rates: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """The output for tokens [B, N, D], and the last block's queries, keys and values."""
    for number, (block, rate) in enumerate(zip(blocks, drop_rates, strict=True), 1):
        if number == len(blocks):
            # Every clip needs a saliency, even one for which this branch is dropped.
            projected = _project(block, x)
            x = _add_branch(x, partial(_attend, block), rate, projected)
        else:
            x = _add_branch(x, partial(_project_and_attend, block), rate, x)
        x = _add_branch(x, partial(_feed_forward, block), rate, x)
    return x, projected


def _add_branch(
    x: Tensor, branch: Callable[..., Tensor], drop_rate: float, given: Tensor
) -> Tensor:
    """A residual step with stochastic depth, in which a dropped clip is not worked on."""
    if not drop_rate:
        return x + branch(given)
    # Drawn on the CPU, so that a GPU is not waited for.
    kept, scale = (torch.rand(len(x)) >= drop_rate).nonzero()[:, 0], 1 / (1 - drop_rate)
    if len(kept) == len(x):
        return x.add(branch(given), alpha=scale)
    if not len(kept):
        # DDP waits for a gradient on every parameter.
        return x + 0 * branch(given[:1, :1])
    kept = kept.to(x.device, non_blocking=True)
    return x.index_add(0, kept, branch(given.index_select(0, kept)).to(x.dtype), alpha=scale)


def _project(block: Block, x: Tensor) -> Tensor:
    """Queries, keys and values: [B, N, 3, heads, channels]."""
    attention = block.attn
    bias = torch.cat([attention.q_bias, torch.zeros_like(attention.q_bias), attention.v_bias])
    projected = F.linear(block.norm1(x), attention.qkv.weight, bias)
    return projected.unflatten(-1, (3, attention.num_heads, -1))


def _attend(block: Block, projected: Tensor) -> Tensor:
    return block.attn.proj(self_attention(projected))


def _project_and_attend(block: Block, x: Tensor) -> Tensor:
    return _attend(block, _project(block, x))


def _feed_forward(block: Block, x: Tensor) -> Tensor:
    (widen, activate, _), narrow, _ = block.mlp.layers
    wide = F.linear(block.norm2(x), widen.weight, widen.bias)

    def finish(wide: Tensor) -> Tensor:
        return F.linear(activate(wide), narrow.weight, narrow.bias)

    if not wide.requires_grad:
        return finish(wide)
    # The activation, a quarter of what a block keeps, is recomputed. The product is not.
    return checkpoint(finish, wide, use_reentrant=False, preserve_rng_state=False)
