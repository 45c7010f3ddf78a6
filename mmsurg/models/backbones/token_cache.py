"""A frozen ViT's tokens, kept in memory by the contents of each frame.

Clips overlap and epochs repeat, so on a CPU nearly all of a run's time would go on frames that it
has seen. A GPU is quicker to compute them again than to be waited for, and keeps none.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

import torch
from cachetools import LRUCache
from torch import Tensor
from xxhash import xxh3_128_digest

# 20,000 frames of DINOv2-S in bf16, and 160 of them.
RUN_BYTES, PREDICTION_BYTES = 2**32, 2**25
# Few enough to stay in a CPU's cache.
_FRAMES_AT_ONCE = 6

Encoded = tuple[Tensor, ...]


class TokenCache:
    """Keeps the outputs for the frames that were used last.

    Args:
        max_bytes: The most that the kept tensors may take together.
    """

    def __init__(self, max_bytes: int) -> None:
        self._kept = LRUCache[tuple[str, bytes], Encoded](max_bytes, _size)
        self._lock = Lock()

    def encode(self, frames: Tensor, encoder: Callable[[Tensor], Encoded], key: str) -> Encoded:
        """`encoder(frames)`, for an encoder that treats each frame alone and is known by `key`."""
        frames = frames.detach().float().contiguous()
        keys = [(key, xxh3_128_digest(frame.numpy())) for frame in frames]
        with self._lock:
            found = {k: self._kept[k] for k in keys if k in self._kept}
        missing = list({k: index for index, k in enumerate(keys) if k not in found}.values())
        for start in range(0, len(missing), _FRAMES_AT_ONCE):
            group = missing[start : start + _FRAMES_AT_ONCE]
            for index, *outputs in zip(group, *encoder(frames[group]), strict=True):
                # Copied, so that one frame does not hold on to its whole group's memory.
                found[keys[index]] = own = tuple(output.clone() for output in outputs)
                with self._lock:
                    if _size(own) <= self._kept.maxsize:
                        self._kept[keys[index]] = own
        return tuple(map(torch.stack, zip(*map(found.__getitem__, keys), strict=True)))


def _size(outputs: Encoded) -> int:
    return sum(output.nbytes for output in outputs)


_outside_runs = TokenCache(PREDICTION_BYTES)
token_cache = ContextVar("token_cache", default=_outside_runs)
# The precision of frozen ViTs, or None to follow autocast.
token_dtype = ContextVar[torch.dtype | None]("token_dtype", default=None)


@contextmanager
def keeping_tokens(dtype: torch.dtype | None = None) -> Iterator[None]:
    """Inside, runs share one large cache, and validate on the tokens that they would train on."""
    outer = token_cache.get()
    cache = token_cache.set(TokenCache(RUN_BYTES) if outer is _outside_runs else outer)
    precision = token_dtype.set(dtype)
    try:
        yield
    finally:
        token_cache.reset(cache)
        token_dtype.reset(precision)
