"""For each second, the frames that a model looks at, from one pass over a recording."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from mmsurg.media.frames import MICROSECONDS, Frames, to_microseconds


def window_times(source: Frames, seconds: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """[seconds, moments]: each second plus each moment, where the recording has a frame then.

    Before its start or in a gap, the next frame stands in, but never one after that second's own.
    """
    times, available = seconds[:, None] + moments, source.seconds()
    following = available[np.searchsorted(available, times).clip(max=len(available) - 1)]
    stand_ins: np.ndarray = np.minimum(following, seconds[:, None])
    return np.where(source.has(times), times, stand_ins)


def windows(
    times: np.ndarray, pictures: Callable[[np.ndarray], Iterator[np.ndarray]], batch_size: int
) -> Iterator[np.ndarray]:
    """Batches [n, moments, H, W, 3] for `times`. `pictures` is asked once, for sorted times."""
    wanted, places = np.unique(to_microseconds(times), return_inverse=True)
    places, upcoming = places.reshape(times.shape), enumerate(pictures(wanted / MICROSECONDS))
    # The earliest picture that this row or any later one needs.
    earliest = np.minimum.accumulate(places.min(1)[::-1])[::-1]
    held: dict[int, np.ndarray] = {}
    read = 0
    for start in range(0, len(places), batch_size):
        batch = places[start : start + batch_size]
        held = {place: picture for place, picture in held.items() if place >= earliest[start]}
        needed = max(int(batch.max()) + 1, read)
        held |= islice(upcoming, needed - read)
        read = needed
        yield np.array([[held[place] for place in row] for row in batch.tolist()])
