"""A video file, read in order and by timestamp."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from mmsurg.errors import UserError, listing
from mmsurg.media.colour import upright_rgb
from mmsurg.media.frames import MICROSECONDS, Video, to_microseconds
from mmsurg.media.sparse import decode_only, list_packets
from mmsurg.media.streams import open_video
from mmsurg.media.timeline import frame_times, read_timeline, untimed
from mmsurg.media.timestamps import LOOSE_SECONDS, Clock, decoded

# Best first.
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".avi", ".mpg", ".mpeg", ".ts", ".wmv", ".webm"),
    *(".mts", ".m2ts", ".vob", ".mxf", ".flv", ".m2t", ".divx", ".asf", ".3gp", ".dv"),
)
# No frame is on screen for longer.
_LONGEST_FRAME_SECONDS = 2.0


class VideoFile(Video):
    """Second 0 is the first frame, whatever its timestamp. A gap has no frame."""

    def __init__(self, path: Path) -> None:
        self.path, self._timeline = path, read_timeline(path)
        self.rate, self.size = self._timeline.rate, self._timeline.size
        self.set_duration(self._timeline.duration)
        self._tick = self._timeline.tick[0] / self._timeline.tick[1]
        # A fine clock rounds timestamps (Matroska's to 1 ms); a coarse one counts whole frames.
        self._rounding = (self._tick / 2 if self._tick <= 1e-3 else 0) + 1 / MICROSECONDS
        self.gaps = to_microseconds(np.reshape(self._timeline.gaps, (-1, 2)) - self._rounding) + 1

    @cached_property
    def frame_count(self) -> int:
        return int(self.numbers_at(np.array([self._timeline.last_frame]))[0]) + 1

    def scan(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        return self._read(times, 0.0)

    def numbers_at(self, times: np.ndarray) -> np.ndarray:
        times = times + self._rounding
        if self._timeline.is_even:
            return np.floor(times * self.rate).astype(int)
        shown = frame_times(self.path, self._timeline)
        beyond = np.floor(np.maximum(times - shown[-1], 0) * self.rate).astype(int)
        return np.searchsorted(shown, times, side="right") - 1 + beyond

    def files(self) -> list[Path]:
        return [self.path]

    def notes(self) -> list[str]:
        return super().notes() + self.file_notes()

    def file_notes(self) -> list[str]:
        """Those about more than gaps."""
        timeline = self._timeline
        notes = [note for note in (*timeline.stream_notes, timeline.end_note) if note]
        if restarts := listing(f"{time:.1f}" for time in timeline.restarts):
            notes.append(f"The timestamps start again at {restarts} s. Time is counted on.")
        return notes

    def is_read_as_in_0_3(self) -> bool:
        return self._timeline.same_as_in_0_3

    def verify(self) -> list[str]:
        try:
            for _ in self._decode():
                pass
        except UserError as error:
            return [str(error)]
        return []

    def _pictures(self, times: np.ndarray) -> Iterator[np.ndarray]:
        # Frame numbers are not needed here, so the pass may start at a later key frame.
        start = 0.0 if self._timeline.restarts else times[0]
        return (picture for _, picture in self._read(times, start))

    def _read(self, times: np.ndarray, start: float) -> Iterator[tuple[int, np.ndarray]]:
        moments, done = times + self._rounding, 0
        converter = VideoReformatter()
        with suppress(UserError):
            for number, frame in self._skim(moments, start):
                done += 1
                yield number, upright_rgb(frame, converter)
        # What is irregular or damaged is for the plain pass to read, or to name.
        for number, frame in self._select(moments[done:]) if done < len(times) else ():
            yield number, upright_rgb(frame, converter)

    def _skim(self, moments: np.ndarray, start: float) -> Iterator[tuple[int, av.VideoFrame]]:
        """As `_select`, without the frames that none of these needs. It may stop early."""
        timeline = self._timeline
        if timeline.timing != "pts" or not moments.size:
            return
        with self._open(start) as (packets, _, _):
            listed = list_packets(packets, timeline.first_tick + moments.max() / self._tick)
        if listed is None:
            return
        shown = np.sort(listed.pts[listed.is_shown & (listed.pts >= timeline.first_tick)])
        numbers = np.searchsorted(self._seconds(shown), moments, side="right") - 1
        if numbers[0] < 0 or self._seconds(shown[-1]) < min(moments[-1], timeline.last_frame):
            return
        with self._open(start) as (packets, decoder, _):
            frames, frame = decode_only(packets, listed, shown[numbers], decoder), None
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
        time, slack = 0.0, 0.0 if self._timeline.timing == "pts" else LOOSE_SECONDS
        with self._open(0.0) as (packets, decoder, clock):
            try:
                for tick, frame in clock.frames(decoded(packets, decoder)):
                    if tick is None or self._seconds(tick) < time - slack:
                        raise untimed(self.path, time)
                    # MPEG-4 has packets that say "no change", and give no frame.
                    is_late = decoder.name != "mpeg4" and self._skips(time, self._seconds(tick))
                    if frame.is_corrupt or is_late:
                        raise self._damaged(time)
                    time = self._seconds(tick)
                    yield time, frame
            except av.FFmpegError as error:
                raise self._damaged(time) from error
        if time < self._timeline.last_frame - slack:
            raise self._damaged(time)

    def _skips(self, time: float, next_time: float) -> bool:
        """Whether the decoder gave no frame for a stretch that has packets."""
        start, end = time + _LONGEST_FRAME_SECONDS, next_time - LOOSE_SECONDS
        return start < end and bool(self.has(np.arange(start, end, LOOSE_SECONDS)).any())

    def _seconds(self, tick: Any) -> Any:
        numerator, denominator = self._timeline.tick
        return (tick - self._timeline.first_tick) * numerator / denominator

    def _damaged(self, time: float) -> UserError:
        return UserError(
            f"{self.path}: the video is damaged or cut off after {time:.1f} s. "
            "Copy or download it again."
        )

    @contextmanager
    def _open(self, start: float) -> Iterator[tuple[Iterator[av.Packet], Any, Clock]]:
        """The packets from the key frame before that second, their decoder and their clock."""
        with open_video(self.path) as (container, stream):
            stream.thread_type = "AUTO"
            # Without this the decoder hides damage by repeating parts of earlier frames.
            stream.codec_context.options = {"err_detect": "explode"}
            if start:
                container.seek(int(self._timeline.first_tick + start / self._tick), stream=stream)
            clock = Clock(container, stream, self._timeline.timing)
            needs_new_stamps = self._timeline.restarts or self._timeline.timing == "dts"
            read = clock.packets if needs_new_stamps else clock.decodable
            yield read(container.demux(stream)), stream.codec_context, clock
