"""A checkpoint, ready for new videos."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device
from tqdm import tqdm
from typing_extensions import Self

from mmsurg.datasets.feature_files import FeatureFile, by_second
from mmsurg.engine import Checkpoint
from mmsurg.engine.encoding import (
    FrameEncoder,
    inference_dtype,
    mixed_precision,
)
from mmsurg.errors import UserError
from mmsurg.media import Frames, open_frames
from mmsurg.media.prefetch import prefetched
from mmsurg.media.shrink import shrunken
from mmsurg.media.windows import window_times, windows
from mmsurg.models import SSMBlock
from mmsurg.ops.heap import keep_free_memory
from mmsurg.ops.precision import narrow_linear_layers
from mmsurg.prediction.answers import Prediction
from mmsurg.prediction.stream import Stream
from mmsurg.prediction.wiring import ClipAnswers
from mmsurg.upstream.mixed_precision import DTYPES

Recording = Frames | FeatureFile


def open_recording(path: str | Path | Recording) -> Recording:
    """A video, a folder of 1 fps images that starts at 0 or 1, or a `.npy` file of features."""
    if isinstance(path, Frames | FeatureFile):
        return path
    file = Path(path).expanduser()
    is_features = file.suffix.lower() == ".npy" and file.is_file()
    return FeatureFile(file) if is_features else open_frames(file, first_number=None)


class Predictor:
    """Its backbone runs in `dtype`: by default bf16 where that is quicker, and else float32."""

    def __init__(
        self, checkpoint: Checkpoint, *, device: str | None = None, dtype: str | None = None
    ) -> None:
        keep_free_memory()
        self.model = checkpoint.build_model().requires_grad_(False)
        try:
            self.model.to(device or get_device())
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"The device {device} cannot be used ({error}). Try cpu.") from error
        self.record, self.digest = checkpoint.record or {}, checkpoint.digest
        self.task, self.size = self.record["task"], self.record["preprocessing"]["size"]
        self.device = next(self.model.parameters()).device
        self.dtype = inference_dtype(self.model.backbone or self.model, dtype)
        self.clips: ClipAnswers | None = None
        self.encoder: FrameEncoder | None = None
        if self.task["name"] not in ("phase", "forecast"):
            if not hasattr(self.model, "features"):
                raise UserError(f"{checkpoint.path} is not one of mmsurg's own recognizers.")
            self.clips = ClipAnswers(self.model, self.record).to(self.device)
        elif self.model.backbone is not None:
            self.encoder = FrameEncoder(self.model, self.dtype, owns=True)

    @classmethod
    def from_checkpoint(
        cls, path: str | Path, *, device: str | None = None, dtype: str | None = None
    ) -> Self:
        return cls(Checkpoint.read(path), device=device, dtype=dtype)

    def predict(self, video: str | Path | Recording, *, progress: bool = False) -> Prediction:
        """The answers for each second. See `open_recording` for what `video` may be."""
        source = open_recording(video)
        seconds = source.seconds()
        if self.clips is None:
            features = torch.from_numpy(self.features(source, progress=progress)).to(self.device)
            with torch.inference_mode():
                head = self.model.cls_head
                outputs = head(features[None], torch.from_numpy(seconds)[None].to(self.device))
                rows = {name: v[0].cpu().numpy() for name, v in head.answers(outputs).items()}
        else:
            rows = self._over_windows(source, self.answer_clips, progress)
        values = {name: by_second(seconds, own) for name, own in rows.items()}
        if self.clips and self.clips.sees_future and isinstance(source, Frames):
            lacks_future = ~source.has(seconds + self.moments(source.kind)[-1])
            values["probabilities"][seconds[lacks_future]] = np.nan
        return Prediction(self.task, values, self.notes(source.kind))

    def stream(self, state: str | Path | None = None) -> Stream:
        """A new stream or, given the file that one saved, its continuation."""
        self.require_causal("stream")
        return Stream(self, state)

    @cached_property
    def stepping_head(self) -> Any:
        """The head for streams, with its state-space layers' matrices in `dtype`."""
        if self.dtype == "float32":
            return self.model.cls_head
        head = copy.deepcopy(self.model.cls_head)
        for block in (module for module in head.modules() if isinstance(module, SSMBlock)):
            narrow_linear_layers(block, DTYPES[self.dtype])
        return head

    def require_causal(self, action: str) -> None:
        if self.clips.sees_future if self.clips else not self.model.cls_head.causal:
            kind, instead = (
                ("a teacher", "its student") if self.clips else ("contextual", "a causal one")
            )
            raise UserError(
                f"This model cannot {action}: it is {kind}, so each answer depends on frames that "
                f"are still to come. Use {instead}, or predict on the finished video."
            )

    def moments(self, kind: str) -> np.ndarray:
        """The frames behind a second's answer, in seconds from its start."""
        return (self.clips or self.model).moments(kind)

    def features(self, source: Recording, *, progress: bool = False) -> np.ndarray:
        """A sequence model's inputs for the seconds that have a frame."""
        if not isinstance(source, FeatureFile):
            encoded = self._over_windows(source, lambda c: {"": self.encode(c)}, progress)
            return encoded[""]
        if source.channels != self.model.cls_head.in_channels:
            raise UserError(
                f"{source.path} has {source.channels} channels, and the model takes "
                f"{self.model.cls_head.in_channels}. Give features like those it was trained on."
            )
        return source.read()

    def encode(self, frames: np.ndarray) -> np.ndarray:
        if self.encoder is None:
            raise UserError(
                "This model was trained on features of your own, and holds no encoder. Give it "
                "such features, as a .npy file."
            )
        return self.encoder(frames)

    def answer_clips(self, clips: np.ndarray) -> dict[str, np.ndarray]:
        with torch.inference_mode(), mixed_precision(self.device, self.dtype):
            answers = self.clips(torch.from_numpy(clips).to(self.device)) if self.clips else {}
            return {name: value.cpu().numpy() for name, value in answers.items()}

    def clip_batches(self, source: Recording, seconds: np.ndarray) -> Iterator[np.ndarray]:
        """[n, moments, size, size, 3] for the seconds, decoded while the model works."""
        if not isinstance(source, Frames):
            raise UserError(f"{source.path}: this model reads pictures. Give a video or images.")
        times = window_times(source, seconds, self.moments(source.kind))
        size = max((8 if self.device.type == "cpu" else 128) // times.shape[1], 1)
        return prefetched(windows(times, lambda own: shrunken(source, own, self.size), size))

    def notes(self, kind: str) -> list[str]:
        """What a reader of the answers should know."""
        facts = {
            "This teacher looks 4 s ahead, so its answers are no forecast.": (
                self.clips and self.clips.sees_future
            ),
            "The model was trained on video, and sees 1 fps images spaced otherwise.": (
                self.clips
                and kind == "images"
                and (self.moments("video") % 1).any()
                and "images" not in self.record["sampling"]
            ),
            "The answers are conditional on an event: the model cannot say that none is coming.": (
                self.task.get("has_none") is False
            ),
            "A published-protocol wait is for whichever class comes, not the one named.": (
                self.task["name"] == "transition" and self.task["protocol"] == "published"
            ),
            "The interval was not calibrated, since training had no validation videos.": (
                not getattr(self.model.cls_head, "is_calibrated", True)
            ),
        }
        return [note for note, holds in facts.items() if holds]

    def _over_windows(
        self, source: Recording, work: Callable[[np.ndarray], dict[str, Any]], progress: bool
    ) -> dict[str, np.ndarray]:
        seconds = source.seconds()
        rows: dict[str, np.ndarray] = {}
        done = 0
        with tqdm(total=len(seconds), unit="s", leave=False, disable=not progress or None) as bar:
            for batch in self.clip_batches(source, seconds):
                for name, values in work(batch).items():
                    if name not in rows:
                        rows[name] = np.empty((len(seconds), *values.shape[1:]), np.float32)
                    rows[name][done : done + len(batch)] = values
                done += len(batch)
                bar.update(len(batch))
        return rows
