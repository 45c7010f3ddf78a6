"""One operation that a recorder has split over several video files."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mmsurg.errors import UserError, listing
from mmsurg.media.frames import MICROSECONDS, Video, to_microseconds
from mmsurg.media.video import VIDEO_SUFFIXES, VideoFile

# Larger numbers in a name are dates or times, which need not be consecutive.
_MOST_PARTS = 100


def video_files(folder: Path) -> list[Path]:
    """One file for each name. A converted copy is an .mp4, and is the one to use."""
    files = (file for file in folder.glob("[!.]*") if file.suffix.lower() in VIDEO_SUFFIXES)
    worst_first = sorted(files, key=lambda file: -VIDEO_SUFFIXES.index(file.suffix.lower()))
    return list({file.stem: file for file in worst_first}.values())


class JoinedVideo(Video):
    """A folder's videos, end to end in the order of the numbers in their names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts = [VideoFile(file) for file in _in_order(path)]
        self.rate = self.parts[0].rate
        ends = np.cumsum(to_microseconds([part.duration for part in self.parts]))
        self._starts = np.r_[0, ends[:-1]]
        self.set_duration(ends[-1] / MICROSECONDS)

    def scan(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for part, own, before in self._by_part(times):
            yield from ((before + number, picture) for number, picture in part.scan(own))

    def numbers_at(self, times: np.ndarray) -> np.ndarray:
        return np.concatenate([n + part.numbers_at(own) for part, own, n in self._by_part(times)])

    def files(self) -> list[Path]:
        return [part.path for part in self.parts]

    def verify(self) -> list[str]:
        return [problem for part in self.parts for problem in part.verify()]

    def _by_part(self, times: ArrayLike) -> Iterator[tuple[VideoFile, np.ndarray, int]]:
        """Each part with some of the sorted times, those from its start, and the frames before."""
        moments, before = to_microseconds(times), 0
        pieces = np.split(moments, np.searchsorted(moments, self._starts[1:]))
        for part, start, own in zip(self.parts, self._starts, pieces, strict=True):
            if own.size:
                yield part, (own - start) / MICROSECONDS, before
            before += part.frame_count


def _in_order(folder: Path) -> list[Path]:
    numbered = {
        file: [int(digits) for digits in re.findall(r"\d+", file.stem)]
        for file in video_files(folder)
    }
    files = sorted(numbered, key=numbered.__getitem__)
    forms = {re.sub(r"\d+", "0", file.stem.casefold()) for file in files}
    if len(forms) != 1 or len({tuple(numbers) for numbers in numbered.values()}) < len(files):
        raise UserError(
            f"{folder}: the order of {listing(file.name for file in files)} is unclear. Give the "
            "parts of an operation one name with a number, as in part1.mp4 and part2.mp4."
        )
    varying = [
        column for column in zip(*map(numbered.get, files), strict=True) if len({*column}) > 1
    ]
    is_counted = len(varying) == 1 and varying[0][-1] < _MOST_PARTS
    if is_counted:
        first, last = varying[0][0], varying[0][-1]
        # Some recorders count on from the operation before.
        first = min(first, 1) if first == 2 or "part" in forms.pop() else first
        if absent := {*range(first, last)} - {*varying[0]}:
            raise UserError(
                f"{folder}: part {min(absent)} is missing, which would shift all that follows. Add "
                "it, or number the parts again."
            )
    return files
