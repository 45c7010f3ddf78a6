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
from mmsurg.media import CachedFeatures, CachedFrames, Encoder, fill_caches, fill_features
from mmsurg.sources import Source, Surgery, open_pictures
from mmsurg.sources.pictures import require_same_length
from mmsurg.tasks import long_term, phase_progress


@dataclass
class VideoSteps:
    """One surgery's `seconds` that have a frame, with the label and progress at each."""

    seconds: np.ndarray
    labels: np.ndarray
    progress: np.ndarray
    seconds_without_frame: int
    frames: CachedFrames | None
    features: FeatureFile | CachedFeatures | None


@DATASETS.register_module()
class SurgicalSequenceDataset(SurgeryDataset):
    """A sample is the features of a whole video: the user's own, or from `use_encoder`.

    With `frames_per_sample`, it is instead at most that many evenly spaced frames of a video, and
    the samples start at each offset in turn, so that an epoch shows every frame once.
    `with_val` adds the validation videos to the test videos. docs/data.md has the other options.

    A sample enters the pipeline with `video_id`, `subset`, `length`, `seconds`, `tracks` and
    `truth` (`label`, `progress` and, with `horizons`, a forecaster's targets), and with
    `features` or else `frames` and `frame_times`.
    """

    def __init__(
        self,
        *,
        name: str,
        subset: str,
        track: str = "phase",
        root: str | Path | None = None,
        split: str | Mapping[str, Any] | None = None,
        videos: str | Path | None = None,
        prefer: str = "video",
        size: int = 224,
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
        self.read_subset(name, root, split, videos, subset=subset, track=track, with_val=with_val)
        self.size, self.frames_per_sample = size, frames_per_sample
        self.horizons, self.task = horizons, sequence_task(self.source, track, horizons)
        self.feature_folder = Path(features).expanduser() if features else None
        own = self._own_features(self.feature_folder) if self.feature_folder else {}
        self.videos: dict[str, VideoSteps] = {}
        for video_id, surgery in self.surgeries.items():
            frames = None if own else CachedFrames(open_pictures(surgery, prefer), size, cache)
            self.videos[video_id] = _steps(surgery, track, frames, own.get(video_id))
        if self.is_empty:
            ids = [video_id for video_id in self.videos if self.subset_of[video_id] == subset]
            raise UserError(
                f"{self.source.root}: the {subset} split ({listing(ids) or 'no videos'}) has no "
                f"second with a picture and a {track}. Put videos that have in data.split.{subset}."
            )
        super().__init__(pipeline, test_mode, lazy_init)
        if horizons:
            self._metainfo["tracks"] = {k: list(v) for k, v in self.source.classes.items()}

    def _own_features(self, folder: Path) -> dict[str, FeatureFile]:
        paths = find_feature_files(folder, self.source)
        if missing := [video_id for video_id in self.surgeries if video_id not in paths]:
            raise UserError(f"{folder}: no {missing[0]}.npy. Add features for {listing(missing)}.")
        files = {key: FeatureFile(paths[key], s.seconds) for key, s in self.surgeries.items()}
        for video_id, file in files.items():
            mend = "Give one row of features for each second."
            require_same_length(self.surgeries[video_id], file.path, file.duration, mend)
        return files

    @property
    def needs_encoder(self) -> bool:
        return self.frames_per_sample is None and self.feature_folder is None

    def require_channels(self, count: int) -> None:
        for file in (video.features for video in self.videos.values()):
            if isinstance(file, FeatureFile) and file.channels != count:
                raise UserError(
                    f"{file.path} has {file.channels} channels, and the model takes {count}. "
                    "Give features of one kind for all videos."
                )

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
        """Cache the frames that samples show. Features are made in one pass, and need none."""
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
                if self.subset != "train" or (video.labels[start::stride] >= 0).any()
            ]
        return samples

    def get_data_info(self, idx: int) -> dict[str, Any]:
        info = super().get_data_info(idx)
        video, chosen = self.videos[info["video_id"]], slice(info["start"], None, info["stride"])
        if video.features is None and self.needs_encoder:
            raise UserError("The dataset has no features. Set data.features, or call use_encoder.")
        return info | {
            "subset": self.subset_of[info["video_id"]],
            "length": max(int(video.seconds[-1]) + 1, self.surgeries[info["video_id"]].seconds),
            "seconds": video.seconds[chosen],
            "truth": {key: values[chosen] for key, values in self._truth(info["video_id"]).items()},
            "tracks": self.surgeries[info["video_id"]].labels if self.horizons else {},
            "features": video.features,
            "frames": video.frames,
            "frame_times": video.seconds[chosen],
        }

    def _truth(self, video_id: str) -> dict[str, np.ndarray]:
        video, tracks = self.videos[video_id], self.surgeries[video_id].labels
        truth = {"label": video.labels, "progress": video.progress}
        if not self.horizons:
            return truth
        times = video.seconds + 1
        truth["remaining"] = long_term.remaining_minutes(tracks[self.track], times)
        for name, track in {"phase": self.track, "step": self.task["step_track"]}.items():
            if track:
                count = len(self.source.classes[track])
                truth[f"{name}_waits"] = long_term.minutes_until(tracks[track], times, count)
        if self.task["step_track"]:
            truth["step"] = _at(tracks[self.task["step_track"]], video.seconds)
        return truth

    def share_inside_horizons(self, name: str) -> np.ndarray:
        """[horizons, classes]: how often each "phase" or "step" is absent, but due within each."""
        limits, counts, total = np.array(self.horizons)[:, None, None], 0, 0
        for video_id, video in self.videos.items():
            waits = self._truth(video_id)[f"{name}_waits"][video.labels >= 0]
            counts, total = counts + ((waits > 0) & (waits < limits)).sum(1), total + len(waits)
        return np.asarray(counts) / total

    @property
    def is_empty(self) -> bool:
        own = (v for key, v in self.videos.items() if self.subset_of[key] == self.subset)
        return not any((video.labels >= 0).any() for video in own)

    @property
    def targets(self) -> np.ndarray:
        key = "remaining" if self.horizons else "label"
        return np.concatenate([self._truth(k)[key][v.labels >= 0] for k, v in self.videos.items()])

    @property
    def times(self) -> np.ndarray:
        return np.concatenate([v.seconds[v.labels >= 0] + 1 for v in self.videos.values()])

    @property
    def digest(self) -> str:
        def inputs(video: VideoSteps) -> str | None:
            if isinstance(video.features, FeatureFile):
                return file_digest(video.features.path)
            return video.frames.fingerprint if video.frames else None

        return digest_of(
            [
                [self.surgeries[key].digest, inputs(v), v.seconds.tolist(), v.labels.tolist()]
                + ([self._truth(key)["step"].tolist()] if self.task.get("step_track") else [])
                for key, v in self.videos.items()
            ]
        )

    def kind_of(self, video_id: str) -> str:
        frames = self.videos[video_id].frames
        return frames.source.kind if frames else "features"

    def offsets(self, kind: str) -> list[float]:
        return [0.0]

    def describe(self) -> str:
        labelled = sum(int((video.labels >= 0).sum()) for video in self.videos.values())
        lost = sum(video.seconds_without_frame for video in self.videos.values())
        return self.describe_surgeries(f"{labelled} labelled seconds", lost)


def sequence_task(source: Source, track: str, horizons: Sequence[float] | None) -> dict[str, Any]:
    """With `horizons` it is forecasting, which covers the steps too if the dataset has them."""
    if not horizons:
        return {"name": "phase"}
    step_track = "step" if "step" in source.classes and track != "step" else None
    return {
        "name": "forecast",
        "horizons": list(horizons),
        "step_track": step_track,
        "steps": source.track_classes("step") if step_track else [],
    }


def _at(labels: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return np.r_[labels, -1][seconds.clip(max=len(labels))]


def _steps(
    surgery: Surgery, track: str, frames: CachedFrames | None, features: FeatureFile | None
) -> VideoSteps:
    labels = surgery.track(track)
    if labels.ndim != 1:
        raise UserError(f"{track} gives a second several labels. Set data.track to one like phase.")
    seconds = (
        features.seconds() if features else frames.source.seconds() if frames else np.arange(0)
    )
    padded = _at(labels, np.arange(max(seconds[-1] + 1, len(labels))))
    lost = int((padded[: seconds[-1]] >= 0).sum() - (padded[seconds[:-1]] >= 0).sum())
    return VideoSteps(
        seconds, padded[seconds], phase_progress(padded)[seconds], lost, frames, features
    )
