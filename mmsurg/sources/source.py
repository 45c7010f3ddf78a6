"""What a dataset's reader provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.media import Frames
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.surgery import Surgery

Split = Mapping[str, Sequence[str]]


class SuppliedSplit(NamedTuple):
    """A split that came with the user's dataset: where it is, and its videos as they are typed."""

    origin: Path
    listed: Any


class Source(ABC):
    """A dataset in one folder: its classes, splits and reader. Building it reads nothing."""

    name: ClassVar[str]
    # The first split is the default.
    splits: ClassVar[Mapping[str, Split]]
    # How the dataset's own label files count frames and classes.
    counts_frames: ClassVar[bool] = True
    first_frame: ClassVar[int] = 0
    first_class: ClassVar[int] = 0

    def __init__(self, root: Path) -> None:
        self.root = root

    @property
    @abstractmethod
    def classes(self) -> Mapping[str, Sequence[str]]:
        """The class names of each track."""

    def normalise_id(self, text: str) -> str:
        """The makers' spelling of an id that a user typed."""
        return text.strip()

    @abstractmethod
    def find_label_files(self) -> dict[str, Path]:
        """Each id under the root, in order, with its label file."""

    @abstractmethod
    def read(self, video_id: str, videos: Path | None = None) -> Surgery:
        """Read one surgery. `videos` is a folder of video files kept apart from the dataset."""

    @cached_property
    def label_files(self) -> dict[str, Path]:
        return self.find_label_files()

    def track_classes(self, track: str) -> list[str]:
        if track not in self.classes:
            raise UserError(
                f"{self.name} has no track {track!r}. Set data.track to one of: "
                f"{listing(self.classes)}."
            )
        return list(self.classes[track])

    def named_split(self, name: str, seed: int) -> Split | None:
        return self.splits.get(name)

    def supplied_splits(self) -> Mapping[str, SuppliedSplit]:
        """By the name that chooses each. They take the place of the default split."""
        return {}

    def save_split(self) -> None:
        """Keep a split that was drawn at random. Only a run that starts to train calls it."""
        return

    def identity(self, series: str | None, video_id: str) -> str:
        """Equal for one operation in any dataset. `series` is a phantom's, or None."""
        return f"{series or 'real'}/{self.name}/{video_id}"

    def patient_of(self, video_id: str) -> str:
        return video_id

    @cached_property
    def videos_by_patient(self) -> dict[str, list[str]]:
        videos: dict[str, list[str]] = {}
        for video_id in self.label_files:
            videos.setdefault(self.patient_of(video_id), []).append(video_id)
        return videos

    def frame_rate(self, video_id: str) -> float:
        """How many of the label files' frame numbers make a second."""
        return 1

    def recording(self, video_id: str) -> Frames | None:
        """For a dataset whose label files can be read only beside it."""
        return None

    def first_frame_of(self, rows: LabelRows) -> int:
        return self.first_frame

    def lists_classes(self, track: str) -> bool:
        """False if the classes are merely those that the label files use."""
        return True

    def label_rows(self, video_id: str, track: str) -> LabelRows:
        """A single-label track as finely as it is labelled, for scoring."""
        labels = self.read(video_id).track(track)
        if labels.ndim != 1:
            raise UserError(f"{track} gives a second several labels. Score a track such as phase.")
        seconds = np.arange(len(labels), dtype=float)
        names = [*self.classes[track], ""]
        file, lines = self.label_files[video_id], np.ones(len(labels), int)
        return LabelRows(file, "points", False, seconds, seconds + 1, names, labels, lines)

    def notes(self) -> list[str]:
        """What `mmsurg check` and training should say about the dataset as a whole."""
        return []
