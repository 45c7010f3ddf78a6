"""Working through a long video, or a large batch, in pieces that fit a cache or the memory."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mmsurg.ops.heap import return_free_memory
from mmsurg.ops.recompute import recomputed

# Steps that are worked on at once: few enough for a CPU's cache, and enough to fill a GPU.
CPU_TILE, GPU_TILE = 2048, 8192
# Longer inputs are recomputed. The contextual model keeps 1.2 GB for each 1,000 steps.
CPU_STEPS_KEPT, GPU_STEPS_KEPT = 4096, 6144
_TILES_WORTH_TIDYING = 4


def scan_in_tiles(
    u: Tensor,
    segments: Tensor | None,
    project: Callable[..., Any],
    from_future: Callable[..., Any] | None,
    finish: Callable[..., Any],
    dropout: Callable[[Tensor], Tensor],
    weights: Sequence[Tensor],
    margins: tuple[int, int],
) -> Tensor:
    """A residual state-space block on `u` [b, T, width], one tile of steps at a time.

    For a long input only the projections are kept for the backward pass. The cheap rest is
    recomputed, so that hours of video fit in memory.

    Args:
        u: The block's input.
        segments: The number of each step's segment, [b, T].
        project: Takes a tile's left margin, the tile, its right margin and their segments.
        from_future: Takes that result and a carry, and returns the backward scan and a carry.
        finish: Takes that result, the backward scan and a carry, and returns an update and a carry.
        dropout: Applied to each update.
        weights: The parameters that `from_future` and `finish` use.
        margins: How many steps before and after a tile `project` needs.
    """
    is_learning, (before, after) = torch.is_grad_enabled(), margins
    size = GPU_TILE if not u.is_cpu else CPU_TILE if is_learning else CPU_TILE // 4
    tiles, nothing = u.split(size, 1), u[:, :0].detach()
    saves_memory = is_learning and u.shape[1] > (CPU_STEPS_KEPT if u.is_cpu else GPU_STEPS_KEPT)
    padded = None if segments is None else F.pad(segments, margins, value=-1)

    # Without a backward pass to share them with, projections are not worth their memory.
    @lru_cache(None if is_learning else 1)
    def projected(index: int) -> Any:
        earlier = tiles[index - 1][:, -before:] if index else nothing
        later = tiles[index + 1][:, :after] if index + 1 < len(tiles) else nothing
        covered = slice(index * size, (index + 1) * size + before + after)
        inputs = (earlier, tiles[index], later, None if padded is None else padded[:, covered])
        if not saves_memory:
            return project(*inputs)
        # This form stops short of the matrix products, whose results are kept.
        return checkpoint(project, *inputs, use_reentrant=False, preserve_rng_state=False)

    def run(function: Callable[..., Any], *inputs: Any) -> Any:
        return recomputed(function, weights, *inputs) if saves_memory else function(*inputs)

    futures, carry = {}, None
    if from_future is not None:
        for index in reversed(range(len(tiles))):
            futures[index], carry = run(from_future, projected(index), carry)
    outputs, carry = [], None
    for index, tile in enumerate(tiles):
        update, carry = run(finish, projected(index), futures.pop(index, None), carry)
        outputs.append(tile + dropout(update))
    result = torch.cat(outputs, 1)
    if saves_memory and u.is_cpu and len(tiles) > _TILES_WORTH_TIDYING:
        outputs.clear()
        return_free_memory()
    return result
