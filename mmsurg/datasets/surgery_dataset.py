"""What the datasets share: the surgeries of a subset, and what a checkpoint records of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmaction.registry import TRANSFORMS
from mmengine.dataset import BaseDataset

from mmsurg.errors import UserError, listing
from mmsurg.sources import SUBSETS, open_source, read_surgeries, resolve_split
from mmsurg.upstream.random_state import seed_cpu_generators


class SurgeryDataset(BaseDataset):
    """A subclass calls `read_subset`, makes its samples' plan, and then calls `__init__`."""

    size: int
    videos: dict[str, Any]
    # The task's name, and its settings.
    task: dict[str, Any]

    def read_subset(
        self,
        name: str,
        root: str | Path | None,
        split: str | Mapping[str, Any] | None,
        videos: str | Path | None,
        *,
        subset: str,
        track: str,
        protocol: str = "standard",
        with_val: bool = False,
    ) -> None:
        if subset not in SUBSETS:
            raise UserError(f"There is no subset {subset!r}. Use one of: {listing(SUBSETS)}.")
        self.source, self.subset, self.track = open_source(name, root), subset, track
        self.classes = self.source.track_classes(track)
        lists = resolve_split(self.source, split, protocol)
        self.left_out: dict[str, str] = {}
        self.subset_of = dict.fromkeys(lists[subset], subset)
        if with_val and subset == "test" and self.source.label_files.keys() >= {*lists["val"]}:
            self.subset_of |= dict.fromkeys(lists["val"], "val")
        self.surgeries = read_surgeries(self.source, list(self.subset_of), videos)

    def __init__(
        self, pipeline: Sequence[dict | Callable], test_mode: bool, lazy_init: bool
    ) -> None:
        super().__init__(
            pipeline=[TRANSFORMS.build(s) if isinstance(s, dict) else s for s in pipeline],
            serialize_data=False,
            test_mode=test_mode,
            lazy_init=lazy_init,
        )
        # Passed as `metainfo`, each string would be tried as the name of a file.
        self._metainfo: dict[str, Any] = {
            "dataset": self.source.name,
            "track": self.track,
            "classes": self.classes,
        }
        self._metainfo |= self.task

    def __getitem__(self, index: int | tuple[int, int]) -> dict[str, Any]:
        if isinstance(index, tuple):  # from SeededSampler
            index, seed = index
            seed_cpu_generators(seed)
        return super().__getitem__(index)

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

    def describe_left_out(self) -> str:
        by_reason: dict[str, list[str]] = {}
        for video_id, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(video_id)
        return "; ".join(f"{reason} {listing(ids, 99)}" for reason, ids in by_reason.items())

    @property
    def is_empty(self) -> bool:
        raise NotImplementedError

    @property
    def targets(self) -> np.ndarray:
        """Those of all samples, or of all labelled seconds."""
        raise NotImplementedError

    @property
    def times(self) -> np.ndarray:
        """For each target, the seconds of its video that have gone by."""
        raise NotImplementedError

    @property
    def digest(self) -> str:
        """Changes when the samples do, and not when the dataset is moved."""
        raise NotImplementedError

    def kind_of(self, video_id: str) -> str:
        """What the video is read from: "video", "images" or "features"."""
        raise NotImplementedError

    def offsets(self, kind: str) -> list[float]:
        """Seconds from the start of a clip, or of a step, to each of its frames."""
        raise NotImplementedError

    @property
    def picture_kinds(self) -> dict[str, int]:
        return dict(Counter(map(self.kind_of, self.surgeries)))

    def describe_surgeries(self, samples: str, seconds_without_frame: int) -> str:
        kinds = ", ".join(f"{count} from {kind}" for kind, count in self.picture_kinds.items())
        subsets = " and ".join(dict.fromkeys(self.subset_of.values()))
        text = f"{subsets}: {samples} in {len(self.surgeries)} surgeries ({kinds})"
        if seconds_without_frame:
            text += f"; {seconds_without_frame} labelled seconds have no frame and are left out"
        return "\n".join([text, *(f for s in self.surgeries.values() for f in s.faults)])
