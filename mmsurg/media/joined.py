"""One operation that a recorder has split over several video files."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mmsurg.errors import UserError
from mmsurg.media.frames import MICROSECONDS, Video, to_microseconds
from mmsurg.media.parts import in_order
from mmsurg.media.video import VIDEO_SUFFIXES, VideoFile


def video_files(folder: Path) -> list[Path]:
    """One file for each name. A converted copy is an .mp4, and is the one to use."""
    files = (file for file in folder.glob("[!.]*") if file.suffix.lower() in VIDEO_SUFFIXES)
    worst_first = sorted(files, key=lambda file: -VIDEO_SUFFIXES.index(file.suffix.lower()))
    return list({file.stem: file for file in worst_first}.values())


class JoinedVideo(Video):
    """A folder's videos, end to end in the order that their names give."""

    def __init__(self, path: Path) -> None:
        self.path = path
        parts = {file: VideoFile(file) for file in video_files(path)}
        order = in_order(path, {file: part.duration for file, part in parts.items()})
        self.parts = [parts[file] for file in order]
        for before, part in pairwise(self.parts):
            if part.size != before.size:
                raise UserError(
                    f"{path}: {before.path.name} is {before.size} and {part.path.name} is "
                    f"{part.size}, as if from two cameras. Keep one camera's files, or convert "
                    f"the parts to one size: ffmpeg -i FILE -s {before.size} -crf 18 NEW.mp4"
                )
        self.rate = self.parts[0].rate
        ends = np.cumsum(to_microseconds([part.duration for part in self.parts]))
        self._starts = np.r_[0, ends[:-1]]
        self.set_duration(ends[-1] / MICROSECONDS)
        self.gaps = np.concatenate(
            [part.gaps + start for part, start in zip(self.parts, self._starts, strict=True)]
        )

    def scan(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for part, own, before in self._by_part(times):
            yield from ((before + number, picture) for number, picture in part.scan(own))

    def numbers_at(self, times: np.ndarray) -> np.ndarray:
        return np.concatenate([n + part.numbers_at(own) for part, own, n in self._by_part(times)])

    def files(self) -> list[Path]:
        return [part.path for part in self.parts]

    def notes(self) -> list[str]:
        own = (f"{part.path.name}: {note}" for part in self.parts for note in part.file_notes())
        return [*super().notes(), *own]

    def is_read_as_in_0_3(self) -> bool:
        # It took the parts in the order of their numbers, even where those were dates.
        numbers = [[*map(int, re.findall(r"\d+", file.stem))] for file in self.files()]
        return numbers == sorted(numbers) and all(part.is_read_as_in_0_3() for part in self.parts)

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
