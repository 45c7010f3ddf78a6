"""A depthwise convolution over time that stops at segment boundaries."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


def short_conv(
    window: Tensor, weight: Tensor, bias: Tensor, segments: Tensor | None, *, before: int
) -> Tensor:
    """[b, T + k - 1, channels] to [b, T, channels], with `weight` [channels, 1, k].

    The window starts `before` steps early. `segments` covers it, and gives each run its own number.
    """
    taps, is_inside = weight[:, 0].T.contiguous().to(window.dtype), None
    if segments is not None:
        shifted = segments.unfold(1, len(taps), 1).movedim(-1, 0)
        is_inside = (shifted == shifted[before]).to(window.dtype)[..., None]
    return _ShiftAndAdd.apply(window, taps, bias.to(window.dtype), is_inside)


class _ShiftAndAdd(torch.autograd.Function):
    """Its own backward pass, since autograd would fill a whole window with zeros for each tap."""

    @staticmethod
    def forward(
        ctx: Any, window: Tensor, taps: Tensor, bias: Tensor, is_inside: Tensor | None
    ) -> Tensor:
        ctx.save_for_backward(window, taps, is_inside)
        result = bias.repeat(len(window), window.shape[1] - len(taps) + 1, 1)
        for tap, shifted in enumerate(_shifts(window, len(taps))):
            result.addcmul_(shifted if is_inside is None else shifted * is_inside[tap], taps[tap])
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        window, taps, is_inside = ctx.saved_tensors
        for_window, for_taps = torch.zeros_like(window), torch.empty_like(taps)
        pairs = zip(_shifts(window, len(taps)), _shifts(for_window, len(taps)), strict=True)
        for tap, (shifted, for_shifted) in enumerate(pairs):
            passed = gradient if is_inside is None else gradient * is_inside[tap]
            for_shifted.addcmul_(passed, taps[tap])
            for_taps[tap] = (passed * shifted).sum((0, 1))
        return for_window, for_taps, gradient.sum((0, 1)), None


def _shifts(window: Tensor, count: int) -> Iterator[Tensor]:
    return (window.narrow(1, tap, window.shape[1] - count + 1) for tap in range(count))
