"""The feature cache: one vector for each second that has a frame, keyed by recording and encoder.

A recording's features are written in parts, so a stopped pass loses at most one of them.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Protocol

import numpy as np
from tqdm import tqdm

from mmsurg.files import digest_of, write_array
from mmsurg.media.cache import CachedFrames
from mmsurg.media.cache_root import keep_while_running
from mmsurg.media.sharing import private, require_space, share, write_in
from mmsurg.media.windows import window_times, windows

FORMAT_VERSION = 2
PART_SECONDS = 512


class Encoder(Protocol):
    """`key` is equal only for encoders that give the same features."""

    channels: int
    batch_size: int

    @property
    def key(self) -> str: ...

    @property
    def key_of_0_3(self) -> str: ...

    def moments(self, kind: str) -> np.ndarray: ...

    def __call__(self, frames: np.ndarray) -> np.ndarray: ...


class CachedFeatures:
    def __init__(self, frames: CachedFrames, encoder: Encoder) -> None:
        self.frames, self.seconds, self.channels = frames, frames.source.seconds(), encoder.channels
        name = digest_of([frames.owner.key, frames.shrink.key, encoder.key])[:24]
        self.folder = frames.root / f"features-v{FORMAT_VERSION}-{name}"
        earlier = self.folder_for(encoder.key_of_0_3)
        if frames.owner.can_use(earlier) and not self.folder.exists():
            self._take_over(earlier, encoder)
        frames.owner.use(self.folder)

    def folder_for(self, key_of_0_3: str) -> Path:
        """Where release 0.3 kept an encoder's features."""
        name = digest_of([self.frames.name_of_0_3, key_of_0_3])[:24]
        return self.frames.root / f"features-v1-{name}"

    def _take_over(self, earlier: Path, encoder: Encoder) -> None:
        """Features under the looser key are this encoder's if it gives their first row again."""
        source = self.frames.source
        times = window_times(source, self.seconds[:1], encoder.moments(source.kind))
        (fresh,) = encoder(next(windows(times, self.frames.stream, 1)))
        # Another process may have been quicker, and a part may be cut off.
        with suppress(OSError, ValueError, EOFError):
            if np.linalg.norm(np.load(earlier / "000000.npy")[0] - fresh) < 0.02 * np.linalg.norm(
                fresh
            ):
                earlier.rename(self.folder)

    def missing(self) -> dict[Path, np.ndarray]:
        """The seconds of each part that is absent or cut off."""
        keep_while_running(self.folder)
        return {file: times for file, times in self._parts().items() if not self._has(file, times)}

    def fill(self, encoder: Encoder, tick: Callable[[int], None], *, wait: bool) -> bool:
        def add_missing() -> None:
            self.frames.owner.use(self.folder)
            missing = self.missing()
            if not missing:
                return
            source, seconds = self.frames.source, np.concatenate(list(missing.values()))
            times = window_times(source, seconds, encoder.moments(source.kind))
            batches = windows(times, self.frames.stream, encoder.batch_size)
            rows = (row for batch in batches for row in _counted(encoder(batch), tick))
            for file, own in missing.items():
                write_array(file, np.stack(list(islice(rows, len(own)))), private)

        return write_in(self.folder, add_missing, wait=wait)

    def read(self, steps: np.ndarray | slice = slice(None)) -> np.ndarray:
        """float32 [len(seconds), channels], or those `steps` of it, which must be in order."""
        parts, rows = np.divmod(np.arange(len(self.seconds))[steps], PART_SECONDS)
        files = list(self._parts())
        each = (np.load(files[p], mmap_mode="r")[rows[parts == p]] for p in np.unique(parts))
        return np.concatenate([np.empty((0, self.channels), np.float32), *each])

    def _parts(self) -> dict[Path, np.ndarray]:
        starts = range(0, len(self.seconds), PART_SECONDS)
        return {self.folder / f"{i:06d}.npy": self.seconds[i : i + PART_SECONDS] for i in starts}

    def _has(self, file: Path, times: np.ndarray) -> bool:
        try:
            return np.load(file, mmap_mode="r").shape == (len(times), self.channels)
        except OSError, ValueError, EOFError:
            return False


def _counted(features: np.ndarray, tick: Callable[[int], None]) -> np.ndarray:
    tick(len(features))
    return features


def fill_features(
    caches: Sequence[CachedFeatures], encoder: Encoder, *, rank: int = 0, ranks: int = 1
) -> int:
    """Extract what is missing, this rank's share first. Returns the seconds that it encoded."""
    ordered = sorted(enumerate(caches), key=lambda pair: (pair[0] - rank) % ranks)
    todo = {cache: sum(map(len, cache.missing().values())) for _, cache in ordered}
    if not (total := sum(todo.values())):
        return 0
    require_space(caches[0].frames.root, 4 * total * encoder.channels)
    stop, counts = Event(), []
    with tqdm(total=total, desc="Extracting", unit="frame", disable=rank > 0 or None) as bar:

        def tick(count: int) -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            counts.append(count)
            bar.update(min(count * ranks, total - bar.n))

        jobs = [cache for cache in todo if todo[cache]]
        share(jobs, lambda cache, wait: cache.fill(encoder, tick, wait=wait), stop)
    return sum(counts)
