"""Activation checkpointing."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from mmsurg.ops.precision import autocast_dtype


def recomputed(function: Callable[..., Any], weights: Sequence[Tensor], *arguments: Any) -> Any:
    """`function(*arguments)`, which may use `weights`, must draw no random numbers.

    torch's `checkpoint` keeps the graph's many small nodes. They lodge in the freed tensors, which
    glibc then cannot reuse: hours of video took three times the memory that way.
    """
    leaves, layout = tree_flatten(arguments)
    result_layout: list[Any] = []

    def flat(*own: Any) -> tuple[Tensor, ...]:
        results, found = tree_flatten(function(*tree_unflatten(own, layout)))
        result_layout[:] = [found]
        return tuple(results)

    results = _Recompute.apply(flat, len(leaves), *leaves, *weights)
    return tree_unflatten(results, result_layout[0])


def recomputed_in_chunks(
    function: Callable[[Tensor], Tensor], weights: Sequence[Tensor], batch: Tensor, size: int
) -> Tensor:
    """`function(batch)`, with the activations of only `size` rows in memory at a time.

    The rows must not affect each other. `function` may draw random numbers, as dropout does.
    """

    def seeded(seed: int, chunk: Tensor) -> Tensor:
        with torch.random.fork_rng([chunk.device] if chunk.is_cuda else []):
            torch.default_generator.manual_seed(seed)
            if chunk.is_cuda:
                torch.cuda.manual_seed(seed)
            return function(chunk)

    chunks = batch.split(size)
    calls = (partial(seeded, seed) for seed in torch.randint(2**62, [len(chunks)]).tolist())
    return torch.cat([recomputed(f, weights, x) for f, x in zip(calls, chunks, strict=True)])


class _Recompute(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], count: int, *inputs: Any) -> Any:
        device = inputs[-1].device
        ctx.function, ctx.count, ctx.weights = function, count, inputs[count:]
        ctx.precision = device.type, autocast_dtype(device)
        ctx.save_for_backward(*inputs[:count])
        return function(*inputs[:count])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        own = [
            t if t is None else t.detach().requires_grad_(t.requires_grad)
            for t in ctx.saved_tensors
        ]
        device, dtype = ctx.precision
        enabled = dtype != torch.float32
        with (
            torch.enable_grad(),
            torch.autocast(device, dtype if enabled else None, enabled, cache_enabled=False),
        ):
            pairs = zip(ctx.function(*own), gradients, strict=True)
            results, given = zip(*((y, g) for y, g in pairs if y.requires_grad), strict=True)
        inputs: list[Any] = [*own, *ctx.weights]
        is_wanted = [t is not None and t.requires_grad for t in inputs]
        wanted = [t for t, flag in zip(inputs, is_wanted, strict=True) if flag]
        found = iter(torch.autograd.grad(results, wanted, given, allow_unused=True))
        return None, None, *(next(found) if flag else None for flag in is_wanted)
