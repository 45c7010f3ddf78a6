"""A video file, read in order and by timestamp."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoStream
from numpy.typing import ArrayLike

from mmsurg.errors import UserError
from mmsurg.media.frames import MICROSECONDS, Frames, to_microseconds

# Headers round the length, and some count a sound track that runs on a little.
HEADER_SLACK_SECONDS = 1.0


class VideoFile(Frames):
    """Second 0 is the first frame, whatever its timestamp. A frame lasts until the next one."""

    kind = "video"

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (container, stream):
            first = next(container.decode(stream), None)
            if first is None or first.pts is None or stream.time_base is None:
                raise self._untimed(0)
            self._first_pts: int = first.pts
            self._tick: Fraction = stream.time_base
            self.rate = float(stream.average_rate or stream.guessed_rate or 25)
            self._is_even = bool(stream.frames) and stream.average_rate == stream.base_rate
        self.duration = self._measure_duration()
        # A fine clock rounds timestamps (Matroska's to 1 ms); a coarse one counts whole frames.
        self._rounding = float(self._tick / 2) if self._tick <= Fraction(1, 1000) else 0.0

    def has(self, times: ArrayLike) -> np.ndarray:
        moments = to_microseconds(times)
        return (moments >= 0) & (moments < round(self.duration * MICROSECONDS))

    def scan(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        return self._select(times, self._decode())

    def numbers_at(self, times: np.ndarray) -> np.ndarray:
        """The number of the frame on screen at each time, counting on past the end."""
        times = times + self._rounding + 1 / MICROSECONDS
        if self._is_even:
            return np.floor(times * self.rate).astype(int)
        with self._open() as (container, stream):
            shown = np.sort([self._seconds(pts) for pts, _ in _timestamps(container, stream)])
        beyond = np.floor(np.maximum(times - shown[-1], 0) * self.rate).astype(int)
        return np.searchsorted(shown, times, side="right") - 1 + beyond

    def files(self) -> list[Path]:
        return [self.path]

    def verify(self) -> list[str]:
        try:
            for _ in self._decode():
                pass
        except UserError as error:
            return [str(error)]
        return []

    def _pictures(self, times: np.ndarray) -> Iterator[np.ndarray]:
        # Frame numbers are not needed here, so the pass may start at a later key frame.
        frames = self._decode(start=times[0])
        try:
            first = next(frames, None)
        except UserError:
            first = None
        if first is not None and first[1].key_frame and first[0] <= times[0]:
            return (picture for _, picture in self._select(times, chain([first], frames)))
        frames.close()
        return super()._pictures(times)

    def _select(
        self, times: np.ndarray, frames: Iterator[tuple[float, av.VideoFrame]]
    ) -> Iterator[tuple[int, np.ndarray]]:
        number, (_, shown) = 0, next(frames)
        upcoming = next(frames, None)
        for time in times:
            while upcoming is not None and upcoming[0] <= time + self._rounding + 1 / MICROSECONDS:
                number, shown, upcoming = number + 1, upcoming[1], next(frames, None)
            yield number, upright_rgb(shown)

    def _decode(self, start: float = 0.0) -> Generator[tuple[float, av.VideoFrame], None, None]:
        time = 0.0
        with self._open() as (container, stream):
            stream.thread_type = "AUTO"
            # Without this the decoder hides damage by repeating parts of earlier frames.
            stream.codec_context.options = {"err_detect": "explode"}
            if start > 0:
                container.seek(self._first_pts + int(start / self._tick), stream=stream)
            try:
                for frame in container.decode(stream):
                    if frame.is_corrupt:
                        raise self._damaged(time)
                    if frame.pts is None or self._seconds(frame.pts) < time:
                        raise self._untimed(time)
                    time = self._seconds(frame.pts)
                    yield time, frame
            except av.FFmpegError as error:
                raise self._damaged(time) from error
        if time < self._last_frame_time:
            raise self._damaged(time)

    def _measure_duration(self) -> float:
        """Find the last frame, and hold it to the length that the header promises."""
        with self._open() as (container, stream):
            promised = self._promised_duration(container, stream)
            container.seek(self._first_pts + int(max(promised - 2, 0) / self._tick), stream=stream)
            packets = _timestamps(container, stream)
        if not packets:
            with self._open() as (container, stream):
                packets = _timestamps(container, stream)
        pts, ticks = max(packets, default=(self._first_pts, 0))
        self._last_frame_time = self._seconds(pts)
        duration = self._last_frame_time + float(ticks * self._tick or 1 / self.rate)
        if duration < promised - HEADER_SLACK_SECONDS:
            raise UserError(
                f"{self.path}: the video is cut off at {duration:.1f} s of {promised:.1f} s. "
                "Copy or download it again."
            )
        return duration

    def _promised_duration(self, container: InputContainer, stream: VideoStream) -> float:
        # FFmpeg shortens a cut AVI's duration to match, but leaves its count of frames.
        if container.format.name == "avi":
            return float(stream.frames * self._tick)
        if stream.duration:
            return float(stream.duration * self._tick)
        # Matroska gives each track's end in a tag, and the container's may be the sound's.
        if tag := stream.metadata.get("DURATION"):
            end = float(np.dot([float(part) for part in tag.split(":")], [3600, 60, 1]))
        else:
            end = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
        return end - float(self._first_pts * self._tick)

    def _seconds(self, pts: int) -> float:
        return (pts - self._first_pts) * self._tick.numerator / self._tick.denominator

    def _damaged(self, time: float) -> UserError:
        return UserError(
            f"{self.path}: the video is damaged or cut off after {time:.1f} s. "
            "Copy or download it again."
        )

    def _untimed(self, time: float) -> UserError:
        return UserError(
            f"{self.path}: the frames' timestamps are missing or out of order after {time:.1f} s. "
            "Convert the video, as with: ffmpeg -i FILE -crf 18 NEW.mp4"
        )

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, VideoStream]]:
        try:
            # An absolute path keeps FFmpeg from reading a name like "10:30.mp4" as a protocol.
            with av.open(str(self.path.absolute()), metadata_errors="ignore") as container:
                if not container.streams.video:
                    raise UserError(f"{self.path}: the file has no video track. Check the path.")
                yield container, container.streams.video[0]
        except av.FFmpegError as error:
            raise UserError(
                f"{self.path}: not a readable video ({error.strerror}); it may be cut off. "
                "Copy or download it again."
            ) from error


def upright_rgb(frame: av.VideoFrame) -> np.ndarray:
    return np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def _timestamps(container: InputContainer, stream: VideoStream) -> list[tuple[int, int]]:
    """The start and length, in ticks, of each remaining packet that is meant to be shown."""
    return [
        (packet.pts, packet.duration or 0)
        for packet in container.demux(stream)
        if packet.pts is not None and not packet.is_discard
    ]
