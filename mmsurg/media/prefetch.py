"""Decoding the next batch while the model works on this one."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def prefetched(batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, batches, None)
        while (batch := upcoming.result()) is not None:
            upcoming = pool.submit(next, batches, None)
            yield batch
