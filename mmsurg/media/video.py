"""A video file, read in order and by timestamp."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoStream
from av.video.reformatter import VideoReformatter

from mmsurg.errors import UserError
from mmsurg.media.frames import MICROSECONDS, Video
from mmsurg.media.sparse import decode_only, list_packets
from mmsurg.media.timestamps import (
    LOOSE_SECONDS,
    has_loose_timestamps,
    packet_times,
    stamped_frames,
)

# Best first.
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".avi", ".mpg", ".mpeg", ".ts", ".wmv", ".webm"),
    *(".mts", ".m2ts", ".vob", ".mxf", ".flv"),
)
# Headers round the length, and some count a sound track that runs on a little.
HEADER_SLACK_SECONDS = 1.0
# Recorders write tags in any encoding. PyAV 19 takes them all, and has dropped the option.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)


def open_input(source: Any, **options: Any) -> InputContainer:
    return av.open(source, "r", **_ANY_TAGS, **options)


class VideoFile(Video):
    """Second 0 is the first frame, whatever its timestamp. A frame lasts until the next one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (container, stream):
            first = next(container.decode(stream), None)
            if first is None or first.pts is None or not stream.time_base:
                raise self._untimed(0)
            self._first_pts: int = first.pts
            self._tick = Fraction(stream.time_base.numerator, stream.time_base.denominator)
            self.rate = float(stream.average_rate or stream.guessed_rate or 25)
            self._is_even = bool(stream.frames) and stream.average_rate == stream.base_rate
            self._is_loose = has_loose_timestamps(container, stream)
        self._ticks_in_frame = 1 / self.rate / self._tick
        self.set_duration(self._measure_duration())
        # A fine clock rounds timestamps (Matroska's to 1 ms); a coarse one counts whole frames.
        self._rounding = float(self._tick / 2) if self._tick <= Fraction(1, 1000) else 0.0

    @cached_property
    def frame_count(self) -> int:
        return int(self.numbers_at(np.array([self._last_frame_time]))[0]) + 1

    def scan(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        return self._read(times, 0.0)

    def numbers_at(self, times: np.ndarray) -> np.ndarray:
        times = times + self._rounding + 1 / MICROSECONDS
        if self._is_even:
            return np.floor(times * self.rate).astype(int)
        with self._open() as (container, stream):
            packets = packet_times(container, stream, self._ticks_in_frame)
        shown = np.sort([self._seconds(pts) for pts, _ in packets])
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
        return (picture for _, picture in self._read(times, times[0]))

    def _read(self, times: np.ndarray, start: float) -> Iterator[tuple[int, np.ndarray]]:
        moments, done = times + self._rounding + 1 / MICROSECONDS, 0
        converter = VideoReformatter()
        with suppress(UserError):
            for number, frame in () if self._is_loose else self._skim(moments, start):
                done += 1
                yield number, upright_rgb(frame, converter)
        # What is irregular or damaged is for the plain pass to read, or to name.
        for number, frame in self._select(moments[done:]) if done < len(times) else ():
            yield number, upright_rgb(frame, converter)

    def _skim(self, moments: np.ndarray, start: float) -> Iterator[tuple[int, av.VideoFrame]]:
        """As `_select`, without the frames that none of these needs. It may stop early."""
        with self._open(start) as (container, stream):
            last = self._first_pts + moments.max(initial=0) / self._tick
            listed = list_packets((p for p in container.demux(stream) if p.size), last)
        if listed is None or not moments.size:
            return
        shown = np.sort(listed.pts[listed.is_shown & (listed.pts >= self._first_pts)])
        numbers = np.searchsorted(self._seconds(shown), moments, side="right") - 1
        if numbers[0] < 0 or self._seconds(shown[-1]) < min(moments[-1], self._last_frame_time):
            return
        with self._open(start) as (container, stream):
            packets = (packet for packet in container.demux(stream) if packet.size)
            frames, frame = decode_only(packets, listed, shown[numbers], stream.codec_context), None
            for number in numbers.tolist():
                while frame is None or frame.pts < shown[number]:
                    frame = next(frames, None)
                    if frame is None or frame.is_corrupt or frame.pts is None:
                        return
                if frame.pts != shown[number]:
                    return
                yield number, frame

    def _select(self, moments: np.ndarray) -> Iterator[tuple[int, av.VideoFrame]]:
        frames = self._decode()
        number, (_, shown) = 0, next(frames)
        upcoming = next(frames, None)
        for moment in moments:
            while upcoming is not None and upcoming[0] <= moment:
                number, shown, upcoming = number + 1, upcoming[1], next(frames, None)
            yield number, shown

    def _decode(self) -> Iterator[tuple[float, av.VideoFrame]]:
        time, slack = 0.0, LOOSE_SECONDS * self._is_loose
        with self._open(0.0) as (container, stream):
            try:
                for pts, frame in stamped_frames(container, stream, self._ticks_in_frame):
                    if frame.is_corrupt:
                        raise self._damaged(time)
                    if pts is None or self._seconds(pts) < time - slack:
                        raise self._untimed(time)
                    time = self._seconds(pts)
                    yield time, frame
            except av.FFmpegError as error:
                raise self._damaged(time) from error
        if time < self._last_frame_time - slack:
            raise self._damaged(time)

    def _measure_duration(self) -> float:
        """Find the last frame, and hold it to the length that the header promises."""
        with self._open() as (container, stream):
            promised = self._promised_duration(container, stream)
            container.seek(self._first_pts + int(max(promised - 2, 0) / self._tick), stream=stream)
            packets = packet_times(container, stream, self._ticks_in_frame)
        if not packets:
            with self._open() as (container, stream):
                packets = packet_times(container, stream, self._ticks_in_frame)
        pts, ticks = max(packets, default=(self._first_pts, self._ticks_in_frame))
        self._last_frame_time = self._seconds(pts)
        duration = self._last_frame_time + float(ticks * self._tick)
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

    def _seconds(self, pts: Any) -> Any:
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
    def _open(self, start: float | None = None) -> Iterator[tuple[InputContainer, VideoStream]]:
        """With `start`, ready to decode from the key frame before that second."""
        try:
            # An absolute path keeps FFmpeg from reading a name like "10:30.mp4" as a protocol.
            with open_input(str(self.path.absolute())) as container:
                if not container.streams.video:
                    raise UserError(f"{self.path}: the file has no video track. Check the path.")
                stream = container.streams.video[0]
                if stream.codec_context is None:
                    raise UserError(f"{self.path}: FFmpeg does not know its codec. Convert it.")
                if start is not None:
                    stream.thread_type = "AUTO"
                    # Without this the decoder hides damage by repeating parts of earlier frames.
                    stream.codec_context.options = {"err_detect": "explode"}
                if start:
                    container.seek(self._first_pts + int(start / self._tick), stream=stream)
                try:
                    yield container, stream
                finally:
                    # Freeing a busy decoder holds the GIL while it waits for its threads. These
                    # need the GIL to log, once an old torchvision has turned PyAV's log on.
                    stream.codec_context.flush_buffers()
        except av.FFmpegError as error:
            raise UserError(
                f"{self.path}: not a readable video ({error.strerror}); it may be cut off. "
                "Copy or download it again."
            ) from error


def upright_rgb(frame: av.VideoFrame, converter: VideoReformatter) -> np.ndarray:
    """One `converter` for all frames spares building its tables for each."""
    picture = converter.reformat(frame, format="rgb24").to_ndarray()
    return np.rot90(picture, round(frame.rotation / 90))
