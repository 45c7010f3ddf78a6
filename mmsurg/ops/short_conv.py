"""A depthwise convolution over time that stops at segment boundaries."""

from torch import Tensor


def short_conv(
    window: Tensor, weight: Tensor, bias: Tensor, segments: Tensor | None, *, before: int
) -> Tensor:
    """[b, T + k - 1, channels] to [b, T, channels], with `weight` [channels, 1, k].

    The window starts `before` steps early. `segments` covers it, and gives each run its own number.
    """
    taps, result = weight[:, 0].T.contiguous().to(window.dtype), bias.to(window.dtype)
    steps = window.shape[1] - len(taps) + 1
    for shift, tap in enumerate(taps):
        shifted = window.narrow(1, shift, steps)
        if segments is not None:
            is_inside = segments.narrow(1, shift, steps) == segments.narrow(1, before, steps)
            shifted = shifted * is_inside[..., None]
        result = result.addcmul(shifted, tap)
    return result
