"""A causal model, one frame at a time."""

import json
import math
from collections import deque
from pathlib import Path

import numpy as np
import torch

from mmsurg.errors import UserError
from mmsurg.media.timestamps import shown_until
from mmsurg.models.weights import read_weight_file, write_weight_file
from mmsurg.prediction.answers import Answer
from mmsurg.prediction.pipeline import Pipeline, as_arrays

FORMAT_VERSION = 1
# Containers round timestamps to a millisecond.
_ROUNDING = 5e-4


class Stream:
    """Time and memory for a frame do not grow. A second in a gap gets no answer."""

    def __init__(self, model: Pipeline, state: str | Path | None = None) -> None:
        self.model = model
        self._memory = [] if model.clips else model.stream_step.initial_state()
        # The recent frames, each with the time at which it came.
        self._frames: deque[tuple[float, np.ndarray]] = deque()
        self._next_second = 0
        self.time: float | None = None
        self.latest: Answer | None = None
        if state is not None:
            self._restore(Path(state).expanduser())

    def push(self, frame: np.ndarray, time: float | None = None) -> Answer | None:
        """Take a uint8 RGB frame [H, W, 3], and return the answer for the latest whole second.

        Without `time`, each frame is the next second. With it, in seconds from the start, frames
        may come at any rate, and a model that looks within a second gives None at first.
        A model that was trained on your own features takes one row of them.
        """
        self.feed(frame, time)
        return self.latest

    def feed(self, frame: np.ndarray, time: float | None = None) -> list[Answer]:
        """As `push`, but returns the answers that this frame completes: often none."""
        now = float(self._next_second if time is None else time)
        if not (0 <= now < math.inf and (self.time is None or now > self.time)):
            raise UserError(f"Times must start from 0 and grow, but {now} follows {self.time}.")
        self._frames.append((now, self._prepared(frame)))
        self.time = now
        moments = self.model.moments("images" if time is None else "video")

        answers = []
        while (second := self._next_second) + max(moments.max(), 0) <= now + _ROUNDING:
            if (own := self._on_screen(second)) is None:
                following = next(t for t, _ in self._frames if t > second)
                self._next_second = max(math.ceil(following - _ROUNDING), second + 1)
                continue
            shown = [self._standing_in(second + moment, second, own) for moment in moments]
            answers.append(self._answer(np.stack(shown)[None], second))
            self._next_second += 1
        # The frame before the earliest one that is needed tells how long that one lasts.
        while len(self._frames) > 2 and self._frames[2][0] <= self._next_second + moments.min():
            self._frames.popleft()
        self.latest = answers[-1] if answers else self.latest
        return answers

    def save(self, path: str | Path) -> None:
        """For `Predictor.stream(path)`. The file holds the last few frames, shrunken."""
        about = {"format": FORMAT_VERSION, "model": self.model.digest, "time": self.time}
        about |= {"next_second": self._next_second, "times": [time for time, _ in self._frames]}
        latest = self.latest.values if self.latest else {}
        contents = {
            "about": json.dumps(about | {"latest": self.latest.second if self.latest else None}),
            "memory": [tensor.cpu().clone() for tensor in self._memory],
            "frames": [torch.from_numpy(frame) for _, frame in self._frames],
            "latest": {name: torch.as_tensor(value) for name, value in latest.items()},
        }
        write_weight_file(Path(path).expanduser(), contents)

    def _restore(self, path: Path) -> None:
        saved = read_weight_file(path)["state_dict"]
        about = json.loads(saved.get("about", "{}"))
        if about.get("model") != self.model.digest or about["format"] > FORMAT_VERSION:
            raise UserError(
                f"{path} is not a stream of this checkpoint. Give the one that saved it."
            )
        self._memory = [tensor.to(self.model.device) for tensor in saved["memory"]]
        self._frames = deque(zip(about["times"], (f.numpy() for f in saved["frames"]), strict=True))
        self._next_second, self.time = about["next_second"], about["time"]
        if about["latest"] is not None:
            values = {name: value.numpy() for name, value in saved["latest"].items()}
            self.latest = Answer(self.model.task, values, about["latest"])

    @property
    def _takes_features(self) -> bool:
        return self.model.clips is None and self.model.encoder is None

    def _prepared(self, frame: np.ndarray) -> np.ndarray:
        frame = np.asarray(frame)
        found = f"{frame.dtype} {list(frame.shape)}"
        if self._takes_features:
            channels = self.model.head.in_channels
            if frame.shape != (channels,) or not np.isfinite(frame).all():
                raise UserError(f"This model takes {channels} finite features, not {found}.")
            return frame.astype(np.float32)
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise UserError(f"A frame must be uint8 RGB [height, width, 3], not {found}.")
        return self.model.shrink(frame)

    def _on_screen(self, moment: float) -> np.ndarray | None:
        times = np.array([time for time, _ in self._frames])
        ends = np.r_[shown_until(times), math.inf]
        place = int(np.searchsorted(times, moment + _ROUNDING, side="right")) - 1
        return self._frames[place][1] if place >= 0 and moment + _ROUNDING < ends[place] else None

    def _standing_in(self, moment: float, second: int, own: np.ndarray) -> np.ndarray:
        """As `mmsurg.media.windows.window_times` chooses."""
        frames = map(self._on_screen, (moment, *range(max(math.ceil(moment), 0), second)))
        return next((frame for frame in frames if frame is not None), own)

    def _answer(self, shown: np.ndarray, second: int) -> Answer:
        model = self.model
        rows = {"features": shown[0]} if self._takes_features else model.encode(shown)
        if not model.clips:
            features = torch.from_numpy(rows["features"]).to(model.device)
            time = torch.tensor([second], device=model.device)
            with torch.inference_mode():
                outputs, self._memory = model.stream_step(features, time, self._memory)
            rows = as_arrays(outputs)
        return Answer(model.task, {name: row[0] for name, row in rows.items()}, second)
