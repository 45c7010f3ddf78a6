"""The labelled videos of a dataset, checked and dealt out to folds by patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from mmengine import Config

from mmsurg.datasets import SurgicalSequenceDataset
from mmsurg.errors import UserError, listing
from mmsurg.files import digest_of
from mmsurg.sources import Source, open_source, read_surgeries
from mmsurg.sources.check import check_dataset
from mmsurg.sources.splits import require_distinct
from mmsurg.tasks.tracks import require_single_label

FOLDS = 5


def find_labelled(cfg: Config) -> tuple[list[str], list[str]]:
    """The videos that have labels on the config's track, and notes on how they were read."""
    data, source = cfg.data, open_source(cfg.data.name, cfg.data.root)
    everything = {"train": list(source.label_files), "val": [], "test": []}
    notes = source.notes()
    if not data.features:
        # Extraction decodes every video, and so finds what a full check would.
        report = check_dataset(
            data.name, data.root, split=everything, videos=data.videos, decode=False
        )
        if report.problems:
            advice = [] if any(v.pictures for v in report.videos) else [_NO_PICTURES]
            raise UserError("\n".join([*report.problems, *advice]))
        notes = [note for note in report.notes if not note.startswith("The split")]
    if source.supplied_splits():
        notes.append("The dataset's own split is not used: the model learns from every video.")

    source.track_classes(data.track)
    surgeries = read_surgeries(source, None, data.videos)
    tracks = {
        k: require_single_label(s.track(data.track), data.track) for k, s in surgeries.items()
    }
    if unlabelled := [video_id for video_id, labels in tracks.items() if labels.max() < 0]:
        notes.append(f"Not used, as they have no {data.track} labels: {listing(unlabelled)}.")
    labelled = [video_id for video_id in surgeries if video_id not in unlabelled]
    patients = _patient_numbers(source, labelled)
    if len({*patients.values()}) < 2:
        raise UserError(
            f"{source.root}: a model is chosen on patients that it has not seen, so it takes "
            f"{data.track} labels for at least two. Label another patient's video."
        )
    # A copy in another fold would be scored by a model that had learned it.
    placed = ((surgeries[video_id], f"patient {n + 1}") for video_id, n in patients.items())
    require_distinct(placed, data.get("cache"))
    return labelled, notes


_NO_PICTURES = "If you have features and no videos, give their folder with --features."


def _patient_numbers(source: Source, videos: Sequence[str]) -> dict[str, int]:
    """In an order that looks random, and that adding a patient otherwise keeps."""
    patients = sorted({source.patient_of(video_id) for video_id in videos}, key=digest_of)
    numbers = {patient: number for number, patient in enumerate(patients)}
    return {video_id: numbers[source.patient_of(video_id)] for video_id in videos}


@dataclass(frozen=True)
class LabelledVideos:
    """What cross-validation needs to know of each video.

    Args:
        classes: The names of the phases.
        seconds: Those that have a frame, by video.
        labels: The class id at each of those, or -1.
        patients: A number from 0 for each video's patient.
    """

    classes: Sequence[str]
    seconds: Mapping[str, np.ndarray]
    labels: Mapping[str, np.ndarray]
    patients: Mapping[str, int]

    @classmethod
    def of(cls, dataset: SurgicalSequenceDataset) -> Self:
        if blank := [k for k, video in dataset.videos.items() if not video.is_labelled.any()]:
            raise UserError(
                f"No labelled second of {listing(blank)} has a picture. Correct its labels, or "
                "move them to a folder called unused/."
            )
        return cls(
            dataset.task.classes,
            {video_id: video.seconds for video_id, video in dataset.videos.items()},
            {video_id: dataset.targets_of(video_id)["label"] for video_id in dataset.videos},
            _patient_numbers(dataset.source, list(dataset.videos)),
        )

    @property
    def patient_count(self) -> int:
        return max(self.patients.values()) + 1

    @property
    def folds(self) -> list[list[str]]:
        """The videos that each fold holds out."""
        count = min(FOLDS, self.patient_count)
        return [[v for v, n in self.patients.items() if n % count == k] for k in range(count)]

    def beside(self, fold: Sequence[str], patients: int | None = None) -> list[str]:
        """The videos outside the fold, or those of only so many `patients`."""
        # Counted on from the fold's own number, so that each fold takes other patients.
        first = min(self.patients[video_id] for video_id in fold)
        others = {n for video_id, n in self.patients.items() if video_id not in fold}
        kept = sorted(others, key=lambda n: (n - first) % self.patient_count)[:patients]
        return [video_id for video_id, n in self.patients.items() if n in kept]

    @property
    def fold_patients(self) -> int:
        """How many patients a fold trains on, at least."""
        return min(len({self.patients[v] for v in self.beside(fold)}) for fold in self.folds)

    @property
    def curve_patients(self) -> list[int]:
        """The smaller numbers of patients that the learning curve trains on."""
        return sorted({self.fold_patients // share for share in (4, 2)} - {0})
