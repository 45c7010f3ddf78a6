"""What a clip sampler is given and returns, and which moments of a clip become frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmsurg.errors import UserError
from mmsurg.tasks.tracks import Tracks

PROTOCOLS = ("standard", "published")
CLIP_SECONDS = 4
# The paper's 8 frames, 8 apart, at 25 fps.
VIDEO_SPAN_SECONDS = 2.56


class Clips(NamedTuple):
    """The `times` [n] at which clips end, their `targets` [n, ...], and the `horizons` [n].

    A horizon is the seconds from a clip's end to the event that it asks about, or 0.
    """

    times: np.ndarray
    targets: np.ndarray
    horizons: np.ndarray

    def only(self, kept: np.ndarray) -> Clips:
        return Clips(*(field[kept] for field in self))


@dataclass(frozen=True)
class Setting:
    """What a sampler is told of its dataset. `classes` has the names for each track."""

    track: str
    classes: Mapping[str, Sequence[str]]
    protocol: str = "standard"
    is_training: bool = False

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise UserError(f"data.protocol must be {' or '.join(PROTOCOLS)}, not {self.protocol}.")

    @property
    def names(self) -> list[str]:
        return list(self.classes[self.track])

    def of_dataset(self, name: str) -> dict[str, Any]:
        """The settings that every task has."""
        return {"dataset": name, "track": self.track, "classes": self.names}

    def is_published(self, rules: str | None, *tracks: str) -> bool:
        if self.protocol == "published" and (rules is None or not self.classes.keys() >= {*tracks}):
            raise UserError("The paper has no benchmark for this data. Use data.protocol=standard.")
        return self.protocol == "published"


class ClipSampler(Protocol):
    """Chooses the clips of one surgery, and gives their targets."""

    @property
    def clip_seconds(self) -> int: ...

    def task(self, setting: Setting) -> dict[str, Any]:
        """The `name` of the registered task that the targets are for, and its settings."""

    def __call__(self, tracks: Tracks, has_frame: np.ndarray, setting: Setting) -> Clips:
        """`has_frame` [seconds] says which seconds have a picture."""


def frame_offsets(kind: str, num_frames: int, clip_seconds: int = CLIP_SECONDS) -> np.ndarray:
    """Seconds from a clip's start to each of its frames, for `kind` "video" or "images".

    All are below `clip_seconds`, so the clip that ends at t has no frame at or after t. A clip
    longer than CLIP_SECONDS has one frame a second, even from video.
    """
    if num_frames < 1:
        raise UserError(f"data.num_frames must be positive, not {num_frames}.")
    if kind == "video" and VIDEO_SPAN_SECONDS <= clip_seconds <= CLIP_SECONDS:
        return np.arange(num_frames) * VIDEO_SPAN_SECONDS / num_frames
    if clip_seconds == CLIP_SECONDS and num_frames % CLIP_SECONDS:
        raise UserError(
            f"A clip from 1 fps images repeats its {CLIP_SECONDS} frames equally, so "
            f"data.num_frames must be a multiple of {CLIP_SECONDS}, not {num_frames}."
        )
    # Counted from the end, so that the last second is always shown.
    return clip_seconds - 1.0 - np.arange(num_frames)[::-1] * clip_seconds // num_frames


def clip_moments(offsets: np.ndarray, clip_seconds: int = CLIP_SECONDS) -> np.ndarray:
    """The offsets counted from the start of the clip's last second, which it answers for."""
    return offsets - (clip_seconds - 1)
