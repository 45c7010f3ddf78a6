"""A checkpoint, ready for new videos."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
import torch
from tqdm import tqdm

from mmsurg.checkpoints import Checkpoint
from mmsurg.checkpoints.features import require_encoder
from mmsurg.datasets.feature_files import FeatureFile, by_second, read_about
from mmsurg.errors import UserError
from mmsurg.media import Frames, open_frames
from mmsurg.media.prefetch import prefetched
from mmsurg.media.windows import window_times, windows
from mmsurg.models.interfaces import named_outputs
from mmsurg.prediction.answers import Prediction
from mmsurg.prediction.pipeline import Pipeline, as_arrays
from mmsurg.prediction.stream import Stream

Recording = Frames | FeatureFile


class Predictor(Pipeline):
    """Answers for whole videos, and makes streams. `Pipeline` describes the arguments."""

    @classmethod
    def from_checkpoint(
        cls, path: str | Path, *, device: str | None = None, dtype: str | None = None
    ) -> Self:
        return cls(Checkpoint.read(path), device=device, dtype=dtype)

    def open(self, path: str | Path | Recording) -> Recording:
        """A video, a folder of 1 fps images that starts at 0 or 1, or a `.npy` file of features."""
        if isinstance(path, Frames | FeatureFile):
            return path
        file = Path(path).expanduser()
        if file.suffix.lower() != ".npy" or not file.is_file():
            return open_frames(file, first_number=None)
        if self.clips:
            raise UserError(f"{file}: this model reads pictures. Give a video or images.")
        if about := read_about(file.parent):
            known = self.record.get("features") or {}
            if self.encoder:
                known = self.encoder.describe(about["dtype"], crop_borders=self.shrink.crop_borders)
            require_encoder(known, file.parent)
        return FeatureFile(file, channels=self.head.in_channels)

    def predict(self, video: str | Path | Recording, *, progress: bool = False) -> Prediction:
        """The answers for each second. See `open` for what `video` may be."""
        source = self.open(video)
        seconds, rows = source.seconds(), self.encode_recording(source, progress=progress)
        if self.clips is None:
            inputs = (
                torch.from_numpy(x)[None].to(self.device) for x in (rows["features"], seconds)
            )
            with torch.inference_mode():
                outputs = self.head.predict(named_outputs(self.head(*inputs)))
            rows = as_arrays(self.model.decode({name: v[0] for name, v in outputs.items()}))
        values = {name: by_second(seconds, value) for name, value in rows.items()}
        if self.clips and self.clips.sees_future and isinstance(source, Frames):
            lacks_future = ~source.has(seconds + self.moments(source.kind)[-1])
            values["probabilities"][seconds[lacks_future]] = np.nan
        notes = self.notes(source.kind) + (source.notes() if isinstance(source, Frames) else [])
        return Prediction(self.task, values, notes, self.digest)

    def stream(self, state: str | Path | None = None) -> Stream:
        """A new stream or, given the file that one saved, its continuation."""
        self.require_causal("stream")
        return Stream(self, state)

    def encode_recording(
        self, source: Recording, *, progress: bool = False
    ) -> dict[str, np.ndarray]:
        """`encode`, for each second that has a frame."""
        if isinstance(source, FeatureFile):
            return {"features": source.read()}
        seconds, rows, done = source.seconds(), dict[str, np.ndarray](), 0
        with tqdm(total=len(seconds), unit="s", leave=False, disable=not progress or None) as bar:
            for batch in self.clip_batches(source, seconds):
                for name, values in self.encode(batch).items():
                    if name not in rows:
                        rows[name] = np.empty((len(seconds), *values.shape[1:]), np.float32)
                    rows[name][done : done + len(batch)] = values
                done += len(batch)
                bar.update(len(batch))
        return rows

    def clip_batches(self, source: Frames, seconds: np.ndarray) -> Iterator[np.ndarray]:
        """[n, moments, size, size, 3] for the seconds, decoded while the model works."""
        times = window_times(source, seconds, self.moments(source.kind))
        size = max((8 if self.device.type == "cpu" else 128) // times.shape[1], 1)
        return prefetched(windows(times, lambda wanted: self.shrink.scan(source, wanted), size))
