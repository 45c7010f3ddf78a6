"""What the datasets share: the surgeries of a subset, and what a checkpoint records of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmaction.registry import TRANSFORMS
from mmengine.dataset import BaseDataset

from mmsurg.errors import UserError, listing
from mmsurg.sources import SUBSETS, open_source, read_surgeries, resolve_split
from mmsurg.upstream.random_state import seed_cpu_generators


class SurgeryDataset(BaseDataset):
    """A subclass calls `read_subset`, makes its samples' plan, and then calls `__init__`."""

    size: int

    def read_subset(
        self,
        name: str,
        root: str | Path | None,
        split: str | Mapping[str, Any] | None,
        videos: str | Path | None,
        *,
        subset: str,
        track: str,
        with_val: bool = False,
    ) -> None:
        if subset not in SUBSETS:
            raise UserError(f"There is no subset {subset!r}. Use one of: {listing(SUBSETS)}.")
        self.source, self.subset, self.track = open_source(name, root), subset, track
        self.classes = self.source.track_classes(track)
        lists = resolve_split(self.source, split)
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
        self._metainfo = {"dataset": self.source.name, "track": self.track, "classes": self.classes}

    def __getitem__(self, index: int | tuple[int, int]) -> dict[str, Any]:
        if isinstance(index, tuple):  # from SeededSampler
            index, seed = index
            seed_cpu_generators(seed)
        return super().__getitem__(index)

    @property
    def task(self) -> dict[str, Any]:
        """The task's name, and its settings."""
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
        return text
