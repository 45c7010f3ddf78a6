"""The record that every dataset becomes, and what a reader provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from mmsurg.files import digest_of


@dataclass(frozen=True, eq=False)
class Surgery:
    """One operation: its label tracks, with row t for second t, and where its pictures are.

    A single-label track is int [seconds] and a multi-label one int [seconds, classes] of 0/1.
    Unlabelled seconds hold -1.
    """

    id: str
    labels: Mapping[str, np.ndarray] = field(repr=False)
    label_file: Path
    # Equal for the same operation in two datasets.
    identity: str
    # Where the dataset's layout puts them. Labels open whether or not they exist.
    images: Path | None = None
    video: Path | None = None

    @property
    def seconds(self) -> int:
        return len(next(iter(self.labels.values())))

    @property
    def labelled(self) -> np.ndarray:
        """bool [seconds]: whether any track has a label."""
        tracks = [track.reshape(len(track), -1)[:, 0] >= 0 for track in self.labels.values()]
        return np.any(tracks, axis=0)

    @property
    def digest(self) -> str:
        """Stands for the video in checkpoints, which hold no names."""
        return digest_of(self.identity)[:32]


class Source(ABC):
    """A dataset's classes, splits and reader."""

    name: ClassVar[str]
    classes: ClassVar[Mapping[str, Sequence[str]]]
    # The first split is the default.
    splits: ClassVar[Mapping[str, Mapping[str, Sequence[str]]]]

    @abstractmethod
    def normalise_id(self, text: str) -> str:
        """The makers' spelling of an id that a user typed."""

    @abstractmethod
    def label_files(self, root: Path) -> dict[str, Path]:
        """Each id under `root`, in order, with its label file."""

    @abstractmethod
    def read(self, video_id: str, label_file: Path, videos: Path | None = None) -> Surgery:
        """Read one surgery. `videos` is a folder of video files kept apart from the dataset."""
