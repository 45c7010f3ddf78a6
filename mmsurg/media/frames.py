"""What videos and image folders have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mmsurg.errors import UserError, listing

MICROSECONDS = 1_000_000
LONGEST_SURGERY_SECONDS = 48 * 3600


def to_microseconds(times: ArrayLike) -> np.ndarray:
    """Whole microseconds, so that 12.32 s compares equal however it was computed."""
    seconds = np.asarray(times, dtype=np.float64)
    if not np.isfinite(seconds).all():
        raise UserError(f"Times must be finite numbers of seconds, not {seconds}.")
    return np.rint(seconds * MICROSECONDS).astype(np.int64)


class Frames(ABC):
    """Pictures of one recording, addressed by seconds from its start."""

    kind: ClassVar[str]
    path: Path
    duration: float
    # By how much the frame numbers grow in a second.
    rate: float
    # For a folder of images: the number of the first, and the step from one to the next.
    first_number: int = 0
    step: int = 1

    @abstractmethod
    def has(self, times: ArrayLike) -> np.ndarray:
        """Whether a frame is on screen at each time."""

    @abstractmethod
    def scan(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the frame number and RGB picture for each of the sorted times, in one pass."""

    @abstractmethod
    def files(self) -> list[Path]:
        """The files that hold the pictures."""

    @abstractmethod
    def verify(self) -> list[str]:
        """Decode everything, and describe what is damaged."""

    @abstractmethod
    def is_read_as_in_0_3(self) -> bool:
        """Whether release 0.3 gave the same pictures, so that what it cached can be used."""

    def notes(self) -> list[str]:
        """What a user should know of how the recording is read. They name no folder."""
        return []

    def set_duration(self, seconds: float) -> None:
        if seconds > LONGEST_SURGERY_SECONDS:
            raise UserError(
                f"{self.path} lasts {seconds / 3600:.0f} hours, and the limit is "
                f"{LONGEST_SURGERY_SECONDS // 3600}. Cut it, or repair its timestamps or numbers."
            )
        self.duration = float(seconds)

    def seconds(self) -> np.ndarray:
        """The whole seconds that have a frame."""
        return np.flatnonzero(self.has(np.arange(np.ceil(self.duration))))

    def require(self, times: np.ndarray) -> None:
        missing = times[~self.has(times)]
        if missing.size:
            raise UserError(
                f"{self.path}: no frame at {missing[0]:g} s. The recording runs from 0 to "
                f"{self.duration:g} s, and `has(times)` tells which times have a frame."
            )

    def at(self, times: ArrayLike) -> np.ndarray:
        """The frames on screen at `times`, in any order: uint8 RGB [n, H, W, 3]."""
        wanted, order = np.unique(np.ravel(np.asarray(times, dtype=float)), return_inverse=True)
        if not wanted.size:
            return np.empty((0, 0, 0, 3), np.uint8)
        self.require(wanted)
        pictures = list(self._pictures(wanted))
        if len({picture.shape for picture in pictures}) > 1:
            raise UserError(f"{self.path}: the frames differ in size. Ask for them one at a time.")
        return np.stack([pictures[index] for index in order])

    def _pictures(self, times: np.ndarray) -> Iterator[np.ndarray]:
        return (picture for _, picture in self.scan(times))


class Video(Frames):
    """A recording at many frames a second."""

    kind = "video"
    # [n, 2], sorted: the start and end, in microseconds, of each stretch without a frame.
    gaps: np.ndarray

    def has(self, times: ArrayLike) -> np.ndarray:
        moments = to_microseconds(times)
        edges = np.r_[0, self.gaps.ravel(), round(self.duration * MICROSECONDS)]
        return np.searchsorted(edges, moments, side="right") % 2 == 1

    def notes(self) -> list[str]:
        spans = [f"{start:.1f} to {end:.1f}" for start, end in (self.gaps / MICROSECONDS).tolist()]
        note = f"The video has no frames from {listing(spans, 5)} s. Those seconds are left out."
        return [note] if spans else []

    @abstractmethod
    def numbers_at(self, times: np.ndarray) -> np.ndarray:
        """The number of the frame on screen at each sorted time, counting on past the end."""
