"""What the datasets share: the surgeries of a subset, and what a checkpoint records of them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from mmaction.registry import TRANSFORMS
from mmengine.dataset import BaseDataset
from tqdm import tqdm

from mmsurg.datasets.feature_files import FeatureFile, read_about
from mmsurg.errors import UserError, listing
from mmsurg.files import array_digest, digest_of, file_digest
from mmsurg.media import Frames, Shrink
from mmsurg.media.digests import bytes_digest
from mmsurg.sources import SUBSETS, Source, open_source, read_surgeries, resolve_split
from mmsurg.sources.check import describe_dataset
from mmsurg.sources.pictures import recording_digests
from mmsurg.sources.surgery import describe_units
from mmsurg.tasks import Task
from mmsurg.upstream.colour_jitter import repair_colour_jitter
from mmsurg.upstream.random_state import seed_cpu_generators


class SurgeryDataset(BaseDataset, ABC):
    """A subclass calls `read_subset`, plans its samples, and then calls `__init__`."""

    # Whether a sample's frames are spaced differently in video and in 1 fps images.
    has_clips: ClassVar[bool] = False
    shrink: Shrink
    task: Task
    videos: dict[str, Any]
    # The user's own features, if they take the place of the pictures.
    feature_folder: Path | None = None

    @classmethod
    @abstractmethod
    def task_for(cls, source: Source, options: Mapping[str, Any]) -> Task:
        """The task of a dataset with these constructor options. No video is opened."""

    def read_subset(
        self,
        name: str,
        root: str | Path | None,
        split: str | Mapping[str, Any] | None,
        videos: str | Path | None,
        cache: str | Path | None,
        *,
        subset: str,
        protocol: str = "standard",
        with_val: bool = False,
    ) -> None:
        if subset not in SUBSETS:
            raise UserError(f"There is no subset {subset!r}. Use one of: {listing(SUBSETS)}.")
        self.source, self.subset = open_source(name, root), subset
        self.video_folder, self.cache = videos, cache
        self.split, self.split_protocol = split, protocol
        lists = resolve_split(self.source, split, protocol)
        self.left_out: dict[str, str] = {}
        self.subset_of = dict.fromkeys(lists[subset], subset)
        if with_val and subset == "test" and self.source.label_files.keys() >= {*lists["val"]}:
            self.subset_of |= dict.fromkeys(lists["val"], "val")
        self.surgeries = read_surgeries(self.source, list(self.subset_of), videos)

    def __init__(
        self, pipeline: Sequence[dict | Callable], test_mode: bool, lazy_init: bool
    ) -> None:
        repair_colour_jitter()
        super().__init__(
            pipeline=[TRANSFORMS.build(s) if isinstance(s, dict) else s for s in pipeline],
            serialize_data=False,
            test_mode=test_mode,
            lazy_init=lazy_init,
        )
        # Passed as `metainfo`, each string would be tried as the name of a file.
        self._metainfo = self.task.settings | {"tracks": dict(self.source.classes)}

    def __getitem__(self, index: int | tuple[int, int]) -> dict[str, Any]:
        if isinstance(index, tuple):  # from SeededSampler
            index, seed = index
            seed_cpu_generators(seed)
        return super().__getitem__(index)

    def digests_of(self, video_id: str) -> set[str]:
        """What checkpoints know any video of the dataset by."""
        known = self.surgeries if video_id in self.surgeries else None
        surgeries = known or read_surgeries(self.source, [video_id], self.video_folder)
        return recording_digests(surgeries[video_id], self.cache)

    def same_patient(self, video_id: str) -> list[str]:
        """The dataset's other videos of this video's patient, in any subset."""
        return sorted(
            {*self.source.videos_by_patient[self.source.patient_of(video_id)]} - {video_id}
        )

    def leave_out(self, reasons: Mapping[str, str]) -> None:
        """Drop these videos, before `full_init`. It is an error if no samples remain."""
        self.left_out |= reasons
        for videos in (self.videos, self.surgeries, self.subset_of):
            for video_id in reasons:
                del videos[video_id]
        if self.is_empty:
            raise UserError(
                f"No {self.subset} videos remain: {self.describe_left_out()}. Use the split that "
                "the weights were trained with (data.split). To score training videos, set "
                "test_dataloader.dataset.subset=train."
            )

    def describe_source(self) -> list[str]:
        """How the whole dataset was read and split, as `mmsurg check` says it."""
        return describe_dataset(self.source, self.split, self.split_protocol)

    def describe_left_out(self) -> str:
        by_reason: dict[str, list[str]] = {}
        for video_id, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(video_id)
        return "; ".join(f"{reason} {listing(ids, 99)}" for reason, ids in by_reason.items())

    def contents_digest(self) -> str:
        """Of the subset's videos, patients, classes, labels and inputs, but not of their place."""

        def describe(video_id: str) -> list[Any]:
            surgery, inputs = self.surgeries[video_id], self.inputs_of(video_id)
            labels = {track: array_digest(rows) for track, rows in surgery.labels.items()}
            if isinstance(inputs, Frames):
                data = bytes_digest(inputs, self.cache)
            else:
                data = digest_of([file_digest(inputs.path), read_about(inputs.path.parent)])
            place = [video_id, surgery.digest, self.same_patient(video_id)]
            return [*place, labels, data, array_digest(inputs.seconds())]

        ids = [video_id for video_id, subset in self.subset_of.items() if subset == self.subset]
        with ThreadPoolExecutor(8) as pool:
            each = tqdm(pool.map(describe, ids), "Hashing", len(ids), unit="video", delay=5)
            return digest_of([dict(self.source.classes), list(each)])

    def absent_classes(self) -> list[str]:
        """The task's classes of which no sample is an example."""
        counts = self.task.examples(self.labels).sum(0)
        return [name for index, name in enumerate(self.task.classes) if not counts[index]]

    @property
    @abstractmethod
    def is_empty(self) -> bool: ...

    @property
    @abstractmethod
    def targets(self) -> np.ndarray:
        """Those of all samples, or of all labelled seconds."""

    @property
    def labels(self) -> np.ndarray:
        """The targets that say which classes a sample shows."""
        return self.targets

    @property
    @abstractmethod
    def times(self) -> np.ndarray:
        """For each target, the seconds of its video that have gone by."""

    @property
    @abstractmethod
    def samples_digest(self) -> str:
        """Of the samples and their targets. It is all that format 1 records of its data."""

    @abstractmethod
    def inputs_of(self, video_id: str) -> Frames | FeatureFile:
        """What the video is read from."""

    @abstractmethod
    def fill_cache(self) -> int:
        """Cache every frame that a sample shows. Returns how many were missing."""

    def offsets(self, kind: str) -> list[float]:
        """Seconds from the start of a sample, or of a step, to each of its frames."""
        return [0.0]

    @property
    def picture_kinds(self) -> dict[str, int]:
        """How many videos are read from "video", "images" and "features"."""
        return dict(Counter(self.inputs_of(video_id).kind for video_id in self.surgeries))

    def describe(self) -> str:
        kinds = ", ".join(f"{count} from {kind}" for kind, count in self.picture_kinds.items())
        subsets = " and ".join(dict.fromkeys(self.subset_of.values()))
        samples = f"{len(self.times)} {'clips' if self.has_clips else 'labelled seconds'}"
        text = f"{subsets}: {samples} in {len(self.surgeries)} surgeries ({kinds})"
        if lost := sum(video.seconds_without_frame for video in self.videos.values()):
            text += f"; {lost} labelled seconds have no frame and are left out"
        faults = (fault for surgery in self.surgeries.values() for fault in surgery.faults)
        return "\n".join([text, *faults, *describe_units(self.surgeries.values())])
