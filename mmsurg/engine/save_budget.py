"""Deciding when a checkpoint is worth its time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

# Until a save has been timed.
_BYTES_A_SECOND = 5e8
# The weights, Adam's two moments, and the best weights.
_COPIES_OF_WEIGHTS = 4
# However short the run, so little time is not worth a lost epoch.
_FREE_SECONDS = 0.5


class SaveBudget:
    """Keeps the time that a run spends on saving within a share of the time since now.

    Args:
        share: From 0 to 1.
        model: Its size gives the first estimate of a save's time.
    """

    def __init__(self, share: float, model: nn.Module) -> None:
        size = _COPIES_OF_WEIGHTS * sum(weight.nbytes for weight in model.parameters())
        self.share, self._spent, self._estimate = share, 0.0, size / _BYTES_A_SECOND
        self._started_at = time.monotonic()

    def allows_save(self) -> bool:
        allowed = self.share * (time.monotonic() - self._started_at) + _FREE_SECONDS
        # This save, and the one that ends the run.
        return self.share >= 1 or self._spent + 2 * self._estimate <= allowed

    @contextmanager
    def spending(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._estimate = time.monotonic() - start
        self._spent += self._estimate
