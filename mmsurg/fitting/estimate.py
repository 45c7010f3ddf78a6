"""How much time, memory and disk a fit will need, from a moment's trial on this machine."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from mmengine import Config
from mmengine.device import get_device

from mmsurg.dotted import lookup
from mmsurg.fitting.features import FrozenFeatures
from mmsurg.fitting.videos import LabelledVideos
from mmsurg.fitting.workers import worker_count
from mmsurg.models import TemporalHead
from mmsurg.models.parts import build_part
from mmsurg.models.probe import MOST_SECONDS

_SECONDS_TO_START_A_RUN, _SECONDS_AROUND_AN_UPDATE = 1.0, 0.01
_BYTES_OF_LIBRARIES, _BYTES_OF_A_WORKER, _BYTES_OF_A_CACHED_FRAME = 1.2e9, 0.2e9, 35e3
# A pass forward and backward, with recomputation, in forward passes.
_COST_OF_LEARNING = 4


@dataclass(frozen=True)
class Estimate:
    """For a fit that reuses no finished run.

    Args:
        frames: Those whose features are not cached yet.
        extraction_seconds: The time to extract them.
        training_seconds: The time for all runs, if the slowest candidate is chosen.
        memory: The most main memory, in bytes.
        disk: In the output folder and the cache together, in bytes.
    """

    frames: int
    extraction_seconds: float
    training_seconds: float
    memory: float
    disk: float

    def __str__(self) -> str:
        extracting = f"{_minutes(self.extraction_seconds)} to extract {self.frames} features, "
        return (
            f"This will take about {extracting if self.frames else ''}"
            f"{_minutes(self.training_seconds)} to train, {self.memory / 1e9:.1f} GB of memory and "
            f"{max(self.disk / 1e9, 0.1):.1f} GB of disk."
        )


def estimate(features: FrozenFeatures, videos: LabelledVideos, cfg: Config) -> Estimate:
    """`cfg` is that of the slowest candidate."""
    epochs = cfg.train_cfg.max_epochs
    encoder_epochs = lookup(cfg, "stages.encoder.config.train_cfg.max_epochs", 0)
    missing, folds = features.missing(), len(videos.folds)
    seconds = sum(map(len, videos.seconds.values()))
    workers = worker_count(folds)
    rounds = math.ceil(folds / workers)
    # In units of all the videos: the folds, the learning curve, and the last run.
    passes = rounds * (videos.fold_patients + sum(videos.curve_patients)) / videos.patient_count + 1
    runs = folds * (1 + len(videos.curve_patients)) + 1
    update = _time_update(cfg, features, seconds // len(videos.seconds)) + _SECONDS_AROUND_AN_UPDATE
    training = passes * epochs * len(videos.seconds) * update + runs * _SECONDS_TO_START_A_RUN
    frame = _time_frame(features, next(iter(videos.seconds))) if missing or encoder_epochs else 0

    row = 4 * features.model.cls_head.in_channels
    weights = 4 * sum(parameter.numel() for parameter in features.model.parameters())
    in_a_worker = _BYTES_OF_A_WORKER + 2 * row * min(seconds, MOST_SECONDS)
    memory = _BYTES_OF_LIBRARIES + 6 * weights + workers * in_a_worker
    disk = 2.0 * weights + (row * (sum(missing.values()) + seconds) if features.encoder else 0)
    if encoder_epochs:
        encodings = runs + passes * encoder_epochs * _COST_OF_LEARNING
        training = 2 * training + encodings * seconds * frame
        disk += runs * (4 * weights + row * seconds) + _BYTES_OF_A_CACHED_FRAME * seconds
    return Estimate(sum(missing.values()), sum(missing.values()) * frame, training, memory, disk)


def _time_frame(features: FrozenFeatures, video_id: str) -> float:
    frames, encoder = features.dataset.videos[video_id].frames, features.encoder
    if not (frames and encoder):
        return 0
    times = frames.source.seconds()[: min(encoder.batch_size, 32)]
    pictures = features.dataset.shrink.scan
    return _timed(lambda: encoder(np.stack([*pictures(frames.source, times)])[:, None])) / len(
        times
    )


def _time_update(cfg: Config, features: FrozenFeatures, length: int) -> float:
    channels = features.model.cls_head.in_channels
    head = build_part(cfg.model.cls_head, TemporalHead, in_channels=channels).to(get_device())
    inputs = torch.randn(1, length, head.in_channels, device=get_device())
    seconds = torch.arange(length, device=inputs.device)[None]

    def update() -> object:
        (total := head(inputs, seconds)["logits"].sum()).backward()
        return total.item()  # Waits for a GPU.

    return _timed(update)


def _timed(work: Callable[[], object]) -> float:
    """The second of two calls, since the first allocates memory."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _minutes(seconds: float) -> str:
    minutes = max(round(seconds / 60), 1)
    return f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} hours"
