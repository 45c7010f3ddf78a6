"""The record that every dataset becomes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmsurg.errors import UserError, listing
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
    # The number of second 0's image. None leaves the folder to show whether it is 0 or 1.
    first_image: int | None = 0
    # By how much the number grows in a second.
    image_step: int = 1
    # The line of `label_file` on which the labels end.
    last_line: int | None = None
    # Rows of start and end times need not reach the end of the video.
    may_end_early: bool = False
    # The seconds by which labels and pictures of this dataset are known to differ in length.
    length_slack: int = 0
    # Whether `identity` comes from the bytes of its files, which a new container would change.
    is_known_by_contents: bool = False
    # What the reader found wrong and worked around.
    faults: Sequence[str] = ()
    # What the video's length showed about the unit of the labels.
    unit_notes: Sequence[str] = ()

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

    def track(self, name: str) -> np.ndarray:
        if name not in self.labels:
            raise UserError(
                f"{self.label_file}: {self.id} has no {name} labels, only {listing(self.labels)}. "
                "Add them, or choose another data.track."
            )
        return self.labels[name]


def describe_units(surgeries: Iterable[Surgery]) -> list[str]:
    """Each of the `unit_notes` once, with the videos that have it."""
    ids: dict[str, list[str]] = {}
    for surgery in surgeries:
        for note in surgery.unit_notes:
            ids.setdefault(note, []).append(surgery.id)
    return [f"{listing(own, 3)}: {note}" for note, own in ids.items()]
