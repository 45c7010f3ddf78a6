"""Short clips from the surgeries of one subset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmaction.registry import DATASETS, TASK_UTILS
from mmengine.dist import is_main_process

from mmsurg.datasets.surgery_dataset import SurgeryDataset
from mmsurg.errors import UserError, listing
from mmsurg.files import digest_of
from mmsurg.media import CachedFrames, fill_caches
from mmsurg.sources import Surgery, open_pictures
from mmsurg.tasks import CLIP_SECONDS, STATES, as_multi_label, frame_offsets


@dataclass(frozen=True)
class VideoClips:
    """The clips of one surgery: `times` [n] at which they end, and `targets` [n, ...]."""

    surgery: Surgery
    frames: CachedFrames
    times: np.ndarray
    targets: np.ndarray
    seconds_without_frame: int


@DATASETS.register_module()
class SurgicalClipDataset(SurgeryDataset):
    """A sample is the clip [t-4, t) and, with `future`, the clip [t, t+4).

    Building it reads the labels and opens each recording; `full_init` fills the frame cache.
    docs/data.md describes the options. A sample enters the pipeline with `video_id`, `time`,
    `label`, `frames`, `frame_times` and, for stock transforms, `filename`, `frame_inds`,
    `num_clips`, `clip_len` and `modality`.
    """

    def __init__(
        self,
        *,
        name: str,
        subset: str,
        track: str,
        clip_sampler: Mapping[str, Any],
        root: str | Path | None = None,
        split: str | Mapping[str, Any] | None = None,
        videos: str | Path | None = None,
        prefer: str = "video",
        num_frames: int = 8,
        size: int = 224,
        future: bool = False,
        cache: str | Path | None = None,
        pipeline: Sequence[dict | Callable] = (),
        test_mode: bool = False,
        lazy_init: bool = False,
    ) -> None:
        self.read_subset(name, root, split, videos, subset=subset, track=track)
        self.num_frames, self.size, self.future = num_frames, size, future
        sampler = TASK_UTILS.build(dict(clip_sampler))

        self.videos: dict[str, VideoClips] = {}
        for surgery in self.surgeries.values():
            pictures = open_pictures(surgery, prefer)
            labels = as_multi_label(surgery.track(track), len(self.classes))
            seconds = np.arange(len(labels))[:, None]
            # The last frames of a video's clip fall inside a second, not at its start.
            reach = np.unique(frame_offsets(pictures.kind, num_frames) % 1)
            has_frame = np.all(pictures.has(seconds + reach), axis=1)
            times, targets = sampler(np.where(has_frame[:, None], labels, -1))
            lost = int((~has_frame & (labels[:, 0] >= 0)).sum())
            frames = CachedFrames(pictures, size, cache)
            self.videos[surgery.id] = VideoClips(surgery, frames, times, targets, lost)
        if not any(len(video.times) for video in self.videos.values()):
            raise UserError(
                f"{self.source.root}: the {subset} split ({listing(self.videos) or 'no videos'}) "
                "has no clips. "
                f"A clip needs {2 * CLIP_SECONDS} labelled seconds in a row, each with a picture. "
                f"Put videos that have them in data.split.{subset}."
            )
        super().__init__(pipeline, test_mode, lazy_init)

    def frame_times(self, video: VideoClips, times: np.ndarray | int) -> np.ndarray:
        """[..., clips * num_frames]: the moments to show for the samples at `times`."""
        starts = np.array([-CLIP_SECONDS, 0] if self.future else [-CLIP_SECONDS])
        offsets = starts[:, None] + frame_offsets(video.frames.source.kind, self.num_frames)
        return np.asarray(times)[..., None] + offsets.ravel()

    def fill_cache(self) -> int:
        """Cache every frame that a sample shows. Returns how many were missing."""
        jobs = [(v.frames, self.frame_times(v, v.times)) for v in self.videos.values()]
        return fill_caches(jobs, quiet=not is_main_process())

    def load_data_list(self) -> list[dict[str, Any]]:
        self.fill_cache()
        return [
            {"video_id": video_id, "time": time, "label": target}
            for video_id, video in self.videos.items()
            for time, target in zip(video.times.tolist(), video.targets.tolist(), strict=True)
        ]

    def get_data_info(self, idx: int) -> dict[str, Any]:
        info = super().get_data_info(idx)
        video = self.videos[info["video_id"]]
        times = self.frame_times(video, info["time"])
        return info | {
            "frames": video.frames,
            "frame_times": times,
            "filename": str(video.frames.source.path),
            "frame_inds": video.frames.numbers(times),
            "num_clips": 1 + self.future,
            "clip_len": self.num_frames,
            "modality": "RGB",
        }

    @property
    def targets(self) -> np.ndarray:
        return np.concatenate([video.targets for video in self.videos.values()])

    @property
    def task(self) -> dict[str, Any]:
        return {"name": "state_change", "states": list(STATES)}

    @property
    def digest(self) -> str:
        return digest_of(
            [
                (v.surgery.digest, v.frames.fingerprint, v.times.tolist(), v.targets.tolist())
                for v in self.videos.values()
            ]
        )

    def kind_of(self, video_id: str) -> str:
        return self.videos[video_id].frames.source.kind

    def offsets(self, kind: str) -> list[float]:
        return frame_offsets(kind, self.num_frames).tolist()

    def describe(self) -> str:
        lost = sum(video.seconds_without_frame for video in self.videos.values())
        return self.describe_surgeries(f"{len(self.targets)} clips", lost)
