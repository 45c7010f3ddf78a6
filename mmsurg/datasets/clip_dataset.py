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
from mmsurg.media import CachedFrames, Frames, Shrink, fill_caches
from mmsurg.sources import Source, Surgery, open_pictures
from mmsurg.tasks import ClipSampler, ClipTask, Setting, frame_offsets
from mmsurg.tasks.base import clip_task
from mmsurg.tasks.tracks import is_labelled


@dataclass(frozen=True)
class VideoClips:
    """The clips of one surgery. See `mmsurg.tasks.Clips`."""

    surgery: Surgery
    frames: CachedFrames
    seconds_without_frame: int
    times: np.ndarray
    targets: np.ndarray
    horizons: np.ndarray


@DATASETS.register_module()
class SurgicalClipDataset(SurgeryDataset):
    """A sample is the clip that ends at second t and, with `future`, the one that starts there.

    Building it reads the labels and opens each recording; `full_init` fills the frame cache.
    docs/data.md describes the options. A sample enters the pipeline with `video_id`, `time`,
    `horizon`, `target`, `frames`, `frame_times` and, for stock transforms, `label` (the target,
    or a class's index), `filename`, `frame_inds`, `num_clips`, `clip_len` and `modality`.
    """

    has_clips = True
    task: ClipTask
    videos: dict[str, VideoClips]

    def __init__(
        self,
        *,
        name: str,
        subset: str,
        track: str,
        clip_sampler: Mapping[str, Any],
        protocol: str = "standard",
        root: str | Path | None = None,
        split: str | Mapping[str, Any] | None = None,
        videos: str | Path | None = None,
        prefer: str = "video",
        one_frame_a_second: bool = False,
        num_frames: int = 8,
        size: int = 224,
        crop_borders: bool = False,
        future: bool = False,
        cache: str | Path | None = None,
        pipeline: Sequence[dict | Callable] = (),
        test_mode: bool = False,
        lazy_init: bool = False,
    ) -> None:
        self.read_subset(name, root, split, videos, cache, subset=subset, protocol=protocol)
        self.num_frames, self.shrink, self.future = num_frames, Shrink(size, crop_borders), future
        self.one_frame_a_second = one_frame_a_second
        options = {"track": track, "protocol": protocol, "clip_sampler": clip_sampler}
        self.task = self.task_for(self.source, options)
        sampler: ClipSampler = TASK_UTILS.build(dict(clip_sampler))
        setting = Setting(track, self.source.classes, protocol, is_training=subset == "train")
        self.clip_seconds = sampler.clip_seconds

        self.videos = {}
        for surgery in self.surgeries.values():
            pictures, labelled = open_pictures(surgery, prefer), is_labelled(surgery.track(track))
            # The last frames of a video's clip fall inside a second, not at its start.
            reach = np.unique(np.array(self.offsets(pictures.kind)) % 1)
            has_frame = np.all(pictures.has(np.arange(len(labelled))[:, None] + reach), axis=1)
            clips, lost = sampler(surgery.labels, has_frame, setting), (~has_frame & labelled).sum()
            frames = CachedFrames(pictures, self.shrink, cache)
            self.videos[surgery.id] = VideoClips(surgery, frames, int(lost), *clips)
        if self.is_empty:
            raise UserError(
                f"{self.source.root}: the {subset} split ({listing(self.videos) or 'no videos'}) "
                f"has no clips. A clip needs labels and pictures for {self.clip_seconds} seconds "
                f"in a row, and for what it asks about. Put such videos in data.split.{subset}."
            )
        super().__init__(pipeline, test_mode, lazy_init)

    @classmethod
    def task_for(cls, source: Source, options: Mapping[str, Any]) -> ClipTask:
        source.track_classes(track := options["track"])
        setting = Setting(track, source.classes, options.get("protocol", "standard"))
        return clip_task(TASK_UTILS.build(dict(options["clip_sampler"])), source.name, setting)

    def frame_times(self, video: VideoClips, times: np.ndarray | int) -> np.ndarray:
        """[..., clips * num_frames]: the moments to show for the samples at `times`."""
        starts = np.array([-self.clip_seconds, 0] if self.future else [-self.clip_seconds])
        offsets = starts[:, None] + self.offsets(video.frames.source.kind)
        return np.asarray(times)[..., None] + offsets.ravel()

    def fill_cache(self) -> int:
        jobs = [(v.frames, self.frame_times(v, v.times)) for v in self.videos.values()]
        return fill_caches(jobs, quiet=not is_main_process())

    def load_data_list(self) -> list[dict[str, Any]]:
        self.fill_cache()
        return [
            {"video_id": video_id, "time": time, "horizon": horizon, "target": target}
            for video_id, v in self.videos.items()
            for time, horizon, target in zip(
                v.times.tolist(), v.horizons.tolist(), v.targets, strict=True
            )
        ]

    def get_data_info(self, idx: int) -> dict[str, Any]:
        info = super().get_data_info(idx)
        video = self.videos[info["video_id"]]
        times = self.frame_times(video, info["time"])
        return info | {
            "label": self.task.stock_label(info["target"]),
            "frames": video.frames,
            "frame_times": times,
            "filename": str(video.frames.source.path),
            "frame_inds": video.frames.numbers(times),
            "num_clips": 1 + self.future,
            "clip_len": self.num_frames,
            "modality": "RGB",
        }

    @property
    def is_empty(self) -> bool:
        return not any(len(video.times) for video in self.videos.values())

    @property
    def targets(self) -> np.ndarray:
        return np.concatenate([video.targets for video in self.videos.values()])

    @property
    def times(self) -> np.ndarray:
        return np.concatenate([video.times for video in self.videos.values()])

    @property
    def samples_digest(self) -> str:
        return digest_of(
            [
                (v.surgery.digest, v.frames.fingerprint, v.times.tolist(), v.targets.tolist())
                for v in self.videos.values()
            ]
        )

    def inputs_of(self, video_id: str) -> Frames:
        return self.videos[video_id].frames.source

    def offsets(self, kind: str) -> list[float]:
        kind = "images" if self.one_frame_a_second else kind
        return frame_offsets(kind, self.num_frames, self.clip_seconds).tolist()
