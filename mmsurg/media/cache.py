"""The frame cache: shrunken frames, keyed by recording, size, crop and time.

Each pass over a recording adds one part: a `.bin` file of JPEGs and its `.npy` index. The index
is written last, and neither is changed afterwards, so readers need no lock.
"""

import uuid
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from mmsurg.errors import UserError
from mmsurg.files import atomic_path, digest_of, write_array
from mmsurg.media.cache_owner import CacheOwner
from mmsurg.media.cache_root import cache_root
from mmsurg.media.frames import MICROSECONDS, Frames, to_microseconds
from mmsurg.media.sharing import private, require_space, share, write_in
from mmsurg.media.shrink import Shrink, decode_jpeg

FORMAT_VERSION = 2
INDEX = np.dtype([(name, "<i8") for name in ("time", "number", "offset", "length", "crc")])
# Surgical frames take about 0.4 bytes a pixel; the space check leaves a margin.
BYTES_PER_PIXEL = 0.6


class CachedFrames:
    """The frames of one recording at one size. Other bytes or another place start a new folder."""

    def __init__(self, source: Frames, size: int | Shrink, root: str | Path | None = None) -> None:
        self.source, self.root = source, cache_root(root)
        self.shrink = size if isinstance(size, Shrink) else Shrink(size)
        self.owner = CacheOwner(source, self.root)
        # Format 1 has the same files, but release 0.3 misread some recordings.
        self.name_of_0_3 = f"frames-v1-{self.shrink.key}-{self.owner.key}"
        self.folder = self.root / f"frames-v{FORMAT_VERSION}-{self.shrink.key}-{self.owner.key}"
        if self.owner.can_use(self.root / self.name_of_0_3) and not self.folder.exists():
            self.folder = self.root / self.name_of_0_3
        self.owner.use(self.folder)
        self._read_index()

    @property
    def fingerprint(self) -> str:
        """Of the files' sizes."""
        return digest_of([file.stat().st_size for file in self.source.files()])

    def missing(self, times: ArrayLike) -> np.ndarray:
        """The times, sorted, that are not in the cache yet."""
        return np.setdiff1d(to_microseconds(times), self._times) / MICROSECONDS

    def fill(self, times: ArrayLike, *, wait: bool = True) -> bool:
        """Add the missing times. Returns False if another process is at it and `wait` is off."""

        def add_missing() -> None:
            self.owner.use(self.folder)
            self._read_index()
            if (missing := self.missing(times)).size:
                self._add_part(missing)
                self._read_index()

        return not self.missing(times).size or write_in(self.folder, add_missing, wait=wait)

    def stream(self, times: np.ndarray) -> Iterator[np.ndarray]:
        """The pictures that `at` would give for the sorted times, without adding to the cache."""
        if not self.missing(times).size:
            return map(self._read_picture, self._rows(times).tolist())
        return self.shrink.scan(self.source, times)

    def numbers(self, times: ArrayLike) -> np.ndarray:
        """The source's frame number for each time."""
        rows = self._rows(times)  # This may add to the index.
        return self._index["number"][rows]

    def at(self, times: ArrayLike) -> np.ndarray:
        """uint8 RGB [n, size, size, 3] for `times`, in any order."""
        rows = self._rows(times).ravel().tolist()
        pictures = {row: self._read_picture(row) for row in set(rows)}
        return np.stack([pictures[row] for row in rows])

    def _rows(self, times: ArrayLike) -> np.ndarray:
        moments = to_microseconds(times)
        rows = np.searchsorted(self._times, moments)
        if (rows < len(self._times)).all() and (self._times[rows] == moments).all():
            return rows
        self.fill(times)
        return np.searchsorted(self._times, moments)

    def _read_picture(self, row: int) -> np.ndarray:
        _, _, offset, length, crc = self._index[row].item()
        part = self._parts[self._part_of_row[row]]
        with open(part, "rb", buffering=0) as file:
            file.seek(offset)
            data = file.read(length)
        if zlib.crc32(data) != crc:
            raise UserError(f"{part}: the frame cache is damaged. Delete {self.folder}.")
        return decode_jpeg(data)

    def _read_index(self) -> None:
        self._parts: list[Path] = []
        indexes = [np.empty(0, INDEX)]
        for file in sorted(self.folder.glob("[!.]*.npy")):
            part = file.with_suffix(".bin")
            try:
                index = np.load(file)
                whole = part.stat().st_size == index["length"].sum()
            except OSError, ValueError, EOFError:
                whole = False
            # The frames of a part that was deleted or cut count as missing, and are made again.
            if whole:
                self._parts.append(part)
                indexes.append(index)
        index = np.concatenate(indexes)
        order = np.argsort(index["time"])
        self._index, self._times = index[order], index["time"][order]
        lengths = np.array([len(index) for index in indexes[1:]], dtype=int)
        self._part_of_row = np.repeat(np.arange(len(lengths)), lengths)[order]

    def _add_part(self, times: np.ndarray) -> None:
        self.source.require(times)
        part = self.folder / f"{uuid.uuid4().hex}.bin"
        rows = []
        with atomic_path(part) as partial, open(partial, "wb", opener=private) as file:
            frames = self.source.scan(times)
            for time, (number, picture) in zip(to_microseconds(times), frames, strict=True):
                data = self.shrink.to_jpeg(picture)
                rows.append((time, number, file.tell(), len(data), zlib.crc32(data)))
                file.write(data)
        write_array(part.with_suffix(".npy"), np.array(rows, INDEX), private)


def fill_caches(jobs: Sequence[tuple[CachedFrames, np.ndarray]], *, quiet: bool = False) -> int:
    """Cache each recording's times, sharing the work with any other process that does the same.

    Returns the number of frames that were missing.
    """
    todo = [(cache, missing) for cache, times in jobs if (missing := cache.missing(times)).size]
    if not todo:
        return 0
    needed = sum(len(times) * cache.shrink.size**2 * BYTES_PER_PIXEL for cache, times in todo)
    require_space(todo[0][0].root, needed)
    with tqdm(total=len(todo), desc="Caching frames", unit="video", disable=quiet or None) as bar:

        def fill(job: tuple[CachedFrames, np.ndarray], wait: bool) -> bool:
            done = job[0].fill(job[1], wait=wait)
            bar.update(done)
            return done

        share(todo, fill)
    return sum(len(times) for _, times in todo)
