"""Whole surgeries at one step a second."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmaction.registry import DATASETS
from mmengine.dist import get_dist_info, is_main_process

from mmsurg.datasets.feature_files import FeatureFile, find_feature_files
from mmsurg.datasets.surgery_dataset import SurgeryDataset
from mmsurg.errors import UserError, listing
from mmsurg.files import digest_of, file_digest
from mmsurg.media import (
    CachedFeatures,
    CachedFrames,
    Encoder,
    Frames,
    Shrink,
    fill_caches,
    fill_features,
)
from mmsurg.sources import Source, open_pictures
from mmsurg.sources.pictures import require_same_length
from mmsurg.tasks import SequenceTask, Setting
from mmsurg.tasks.base import sequence_task
from mmsurg.tasks.tracks import at_seconds, is_labelled


@dataclass
class VideoSteps:
    """One surgery's `seconds` that have a frame, and which of them are labelled."""

    inputs: Frames | FeatureFile
    seconds: np.ndarray
    is_labelled: np.ndarray
    seconds_without_frame: int
    frames: CachedFrames | None
    features: FeatureFile | CachedFeatures | None


@DATASETS.register_module()
class SurgicalSequenceDataset(SurgeryDataset):
    """A sample is the features of a whole video: the user's own, or from `use_encoder`.

    It enters the pipeline with `video_id`, `subset`, `length`, `seconds`, `tracks`, `dataset`
    and `truth` (the task's targets), and with `features` or else `frames` and `frame_times`.
    For stock transforms it is one clip, with `num_clips`, `clip_len` and `modality`.

    Args:
        task: The name of a `SequenceTask`. By default it is phase recognition or, with
            `horizons`, forecasting.
        frames_per_sample: Makes a sample at most this many evenly spaced frames of a video. The
            samples start at each offset in turn, so that an epoch shows every frame once.
        with_val: Adds the validation videos to the test videos.
        horizons: The minutes up to which a forecaster tells the wait for each class.

    docs/data.md describes the other arguments.
    """

    task: SequenceTask
    videos: dict[str, VideoSteps]

    def __init__(
        self,
        *,
        name: str,
        subset: str,
        track: str = "phase",
        task: str | None = None,
        root: str | Path | None = None,
        split: str | Mapping[str, Any] | None = None,
        videos: str | Path | None = None,
        prefer: str = "video",
        size: int = 224,
        crop_borders: bool = False,
        cache: str | Path | None = None,
        features: str | Path | None = None,
        frames_per_sample: int | None = None,
        with_val: bool = False,
        horizons: Sequence[float] | None = None,
        pipeline: Sequence[dict | Callable] = (),
        test_mode: bool = False,
        lazy_init: bool = False,
    ) -> None:
        if frames_per_sample is not None and (features or frames_per_sample < 1):
            raise UserError(
                "An encoder trains on frames: frames_per_sample must be positive, and "
                "data.features unset. To use features, train a causal or contextual config."
            )
        self.read_subset(name, root, split, videos, cache, subset=subset, with_val=with_val)
        self.task = self.task_for(self.source, {"track": track, "task": task, "horizons": horizons})
        self.shrink = Shrink(size, crop_borders)
        self.frames_per_sample, self.videos = frames_per_sample, {}
        self.feature_folder = Path(features).expanduser() if features else None
        files = self._feature_files(self.feature_folder) if self.feature_folder else {}
        for video_id, surgery in self.surgeries.items():
            inputs = files.get(video_id) or open_pictures(surgery, prefer)
            seconds, labelled = inputs.seconds(), is_labelled(surgery.track(track))
            used = is_labelled(self.task.targets(surgery.labels, seconds)["label"])
            lost = int(labelled[: seconds[-1] + 1].sum() - used.sum())
            frames = (
                CachedFrames(inputs, self.shrink, cache) if isinstance(inputs, Frames) else None
            )
            steps = VideoSteps(inputs, seconds, used, lost, frames, files.get(video_id))
            self.videos[video_id] = steps
        if self.is_empty:
            ids = [video_id for video_id in self.videos if self.subset_of[video_id] == subset]
            raise UserError(
                f"{self.source.root}: the {subset} split ({listing(ids) or 'no videos'}) has no "
                f"second with a picture and a {track}. Put videos that have in data.split.{subset}."
            )
        super().__init__(pipeline, test_mode, lazy_init)

    @classmethod
    def task_for(cls, source: Source, options: Mapping[str, Any]) -> SequenceTask:
        source.track_classes(track := options.get("track", "phase"))
        setting = Setting(track, source.classes)
        return sequence_task(options.get("task"), source.name, setting, options.get("horizons"))

    def _feature_files(self, folder: Path) -> dict[str, FeatureFile]:
        paths = find_feature_files(folder, self.source)
        if missing := [video_id for video_id in self.surgeries if video_id not in paths]:
            raise UserError(f"{folder}: no {missing[0]}.npy. Add features for {listing(missing)}.")
        files = {
            key: FeatureFile(paths[key], seconds=s.seconds) for key, s in self.surgeries.items()
        }
        for video_id, file in files.items():
            advice = "Give one row of features for each second."
            require_same_length(self.surgeries[video_id], file.path, file.duration, advice)
        return files

    @property
    def needs_encoder(self) -> bool:
        return self.frames_per_sample is None and self.feature_folder is None

    def use_encoder(self, encoder: Encoder) -> int:
        """Extract the features that the cache lacks. Returns the seconds that this rank did."""
        caches = {
            key: CachedFeatures(v.frames, encoder) for key, v in self.videos.items() if v.frames
        }
        for video_id, features in caches.items():
            self.videos[video_id].features = features
        rank, ranks = get_dist_info()
        return fill_features(list(caches.values()), encoder, rank=rank, ranks=ranks)

    def fill_cache(self) -> int:
        """Features are made in one pass over each video, and need no cached frames."""
        jobs = [(video.frames, video.seconds) for video in self.videos.values() if video.frames]
        return fill_caches(jobs, quiet=not is_main_process()) if self.frames_per_sample else 0

    def load_data_list(self) -> list[dict[str, Any]]:
        self.fill_cache()
        samples = []
        for video_id, video in self.videos.items():
            stride = math.ceil(len(video.seconds) / (self.frames_per_sample or math.inf)) or 1
            samples += [
                {"video_id": video_id, "start": start, "stride": stride}
                for start in range(stride)
                if self.subset != "train" or video.is_labelled[start::stride].any()
            ]
        return samples

    def get_data_info(self, idx: int) -> dict[str, Any]:
        info = super().get_data_info(idx)
        video, surgery = self.videos[info["video_id"]], self.surgeries[info["video_id"]]
        seconds = video.seconds[info["start"] :: info["stride"]]
        return info | {
            "subset": self.subset_of[info["video_id"]],
            "length": max(int(video.seconds[-1]) + 1, surgery.seconds),
            "seconds": seconds,
            "truth": self.task.targets(surgery.labels, seconds),
            "tracks": surgery.labels,
            "features": None if self.frames_per_sample else self.features_of(info["video_id"]),
            "dataset": self,
            "frames": video.frames,
            "frame_times": seconds,
            "num_clips": 1,
            "clip_len": len(seconds),
            "modality": "RGB",
        }

    def target(self, name: str) -> np.ndarray:
        """One of the task's targets, for the labelled seconds of all videos."""
        each = (
            self.task.targets(self.surgeries[video_id].labels, video.seconds[video.is_labelled])
            for video_id, video in self.videos.items()
        )
        return np.concatenate([targets[name] for targets in each])

    def targets_of(self, video_id: str) -> dict[str, np.ndarray]:
        """The task's targets at the video's seconds that have a frame."""
        return self.task.targets(self.surgeries[video_id].labels, self.videos[video_id].seconds)

    def features_of(self, video_id: str) -> FeatureFile | CachedFeatures:
        if (features := self.videos[video_id].features) is None:
            raise UserError(
                "The dataset has no features. Set data.features, or leave frames_per_sample unset "
                "and call use_encoder."
            )
        return features

    def labelled_features(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The features and labels of about `most` evenly spaced labelled seconds, or of all."""
        features, labels, stride = [], [], 1 + len(self.times) // most
        for video_id, video in self.videos.items():
            steps = np.flatnonzero(video.is_labelled)[::stride]
            features.append(self.features_of(video_id).read(steps))
            labels.append(self.targets_of(video_id)["label"][steps])
        return np.concatenate(features), np.concatenate(labels)

    @property
    def is_empty(self) -> bool:
        videos = (v for key, v in self.videos.items() if self.subset_of[key] == self.subset)
        return not any(video.is_labelled.any() for video in videos)

    @property
    def targets(self) -> np.ndarray:
        return self.target(self.task.blind_target)

    @property
    def labels(self) -> np.ndarray:
        return self.target("label")

    @property
    def times(self) -> np.ndarray:
        return np.concatenate([v.seconds[v.is_labelled] + 1 for v in self.videos.values()])

    @property
    def samples_digest(self) -> str:
        def describe(video_id: str, video: VideoSteps) -> list[Any]:
            surgery = self.surgeries[video_id]
            inputs = video.frames.fingerprint if video.frames else file_digest(video.inputs.path)
            tracks = (at_seconds(surgery.labels[t], video.seconds) for t in self.task.tracks)
            return [surgery.digest, inputs, *(rows.tolist() for rows in (video.seconds, *tracks))]

        return digest_of([describe(*item) for item in self.videos.items()])

    def inputs_of(self, video_id: str) -> Frames | FeatureFile:
        return self.videos[video_id].inputs
