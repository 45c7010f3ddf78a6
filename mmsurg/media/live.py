"""Frames as they arrive from a growing file, a pipe, a camera or a stream address."""

import errno
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlsplit

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from mmsurg.errors import UserError
from mmsurg.media.arrivals import Arrivals, Tail
from mmsurg.media.colour import upright_rgb
from mmsurg.media.streams import main_stream, open_input, stream_notes
from mmsurg.media.timeline import read_timeline
from mmsurg.media.timestamps import LOOSE_SECONDS, Clock, shown_until, stated_timing

_CAMERA = re.compile(r"camera:(.+)|(/dev/video\d+)")
_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
# Little probing, so that the first answer does not wait for seconds of video.
_PROMPT = {"probesize": "65536", "analyzeduration": "500000"}
# Without O_NONBLOCK, opening a named pipe waits for its writer for ever.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
# How far the frames may fall behind a live source before some are skipped.
MOST_LAG_SECONDS = 2.0

Notify = Callable[[str], None]


def shown_name(source: str) -> str:
    """Without folders, or an address's user, password, path and query, which can all hold keys."""
    if not _ADDRESS.match(source):
        return "standard input" if source == "-" else Path(source).name
    scheme, _, rest = source.partition("://")
    authority = re.split("[/?#]", rest)[0]
    # With an @ further on, there is no telling where a password ends.
    host = "..." if "@" in rest[len(authority) :] else authority.rpartition("@")[2]
    return f"{scheme}://{host}"


def _print_note(note: str) -> None:
    print(f"Note: {note}", file=sys.stderr, flush=True)


def follow(
    source: str, *, patience: float = 10, notify: Notify = _print_note
) -> Iterator[tuple[float, np.ndarray]]:
    """Seconds from the first frame, and each RGB frame, until `patience` seconds bring no more.

    A caller that falls behind a live source skips ahead. `notify` is told of that, and of gaps,
    restarts, lost frames and a source that goes quiet.
    """
    return _Follower(source, patience, notify).pictures()


class _Follower:
    def __init__(self, source: str, patience: float, notify: Notify) -> None:
        self.source, self.name, self.patience = source, shown_name(source), patience
        self.notify, self.stop = notify, Event()
        # Networks lose packets, and the picture recovers at the next key frame.
        self.is_network = _ADDRESS.match(source) is not None
        self._network_timeout = max(patience, 1)
        self.tail: Tail | None = None
        self.arrivals: Arrivals | None = None
        self.time: float | None = None
        self.has_timestamps, self.has_lost_data, self.has_length = True, False, False

    def pictures(self) -> Iterator[tuple[float, np.ndarray]]:
        error: Exception | None = None
        try:
            with ExitStack() as resources:
                container = resources.enter_context(self._open(resources))
                stream, converter = main_stream(container, self.name), VideoReformatter()
                self.has_length = self.is_network and (container.size or 0) > 0
                if not self.is_network:
                    stream.codec_context.options = {"err_detect": "explode"}
                for note in stream_notes(container, stream):
                    self.notify(note)
                clock = Clock(container, stream, stated_timing(container, stream))
                packets = clock.packets(container.demux(stream))
                self.arrivals = arrivals = Arrivals(packets, resources.pop_all(), self.stop)
            with closing(arrivals):
                frames = self._timed(self._decoded(arrivals, stream.codec_context), clock, stream)
                for time, frame in self._keeping_up(frames, arrivals):
                    yield time, upright_rgb(frame, converter)
            error = arrivals.error
        except av.FFmpegError as raised:
            error = raised
        self._finish(error)

    def _decoded(self, packets: Iterable[av.Packet], decoder: Any) -> Iterator[av.VideoFrame]:
        for packet in chain(packets, [None]):
            try:
                frames = decoder.decode(packet)
            except av.InvalidDataError:
                self._lose_frame()
            else:
                yield from frames

    def _timed(
        self, frames: Iterator[av.VideoFrame], clock: Clock, stream: Any
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        first, recent, restarts = None, list[float](), 0
        slack = 0.0 if clock.timing == "pts" else LOOSE_SECONDS
        numerator, denominator = stream.time_base.numerator, stream.time_base.denominator
        for number, (tick, frame) in enumerate(clock.frames(frames)):
            self.has_timestamps = tick is not None
            tick = number * clock.frame_ticks if tick is None else tick
            first = tick if first is None else first
            time = (tick - first) * numerator / denominator
            if frame.is_corrupt or (recent and time < recent[-1] - slack):
                self._lose_frame()
            elif not recent or time > recent[-1]:
                recent = [*recent[-2:], time]
                if recent[1:] and (end := shown_until(np.array(recent))[-1]) < time:
                    self.notify(f"{self.name} has no frames from {end:.1f} to {time:.1f} s.")
                if restarts < len(clock.restarts) and tick >= clock.restarts[restarts] - 1:
                    restarts += 1
                    self.notify(f"The timestamps start again at {time:.1f} s. Time is counted on.")
                self.time = time
                yield time, frame

    def _keeping_up(
        self, frames: Iterator[tuple[float, av.VideoFrame]], arrivals: Arrivals
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        resume, skipped = -math.inf, 0.0
        for time, frame in frames:
            # A frame is due when it has arrived, and not before its time.
            lag = arrivals.newest - max(arrivals.taken, time)
            # A whole second goes by between two skips, so that answers keep coming.
            if lag > MOST_LAG_SECONDS and time > resume + 1:
                if not skipped:
                    self.notify(
                        f"The model is slower than {self.name}, and was {lag:.1f} s behind at "
                        f"{time:.1f} s. Seconds are skipped to keep up. A GPU or a smaller model "
                        "would answer them all."
                    )
                resume, skipped = time + lag, skipped + lag
            if time >= resume:
                yield time, frame
        if skipped:
            self.notify(f"About {skipped:.0f} s of {self._so_far} were skipped to keep up.")

    def _lose_frame(self) -> None:
        # A source that stalls may well do so inside a frame.
        if self._has_stalled and self.arrivals and self.arrivals.is_drained:
            return
        if not self.is_network:
            raise UserError(f"{self.name}: the video is damaged or cut off after {self._so_far}.")
        if not self.has_lost_data:
            self.notify(f"{self.name} lost data after {self._so_far}. Damaged frames are left out.")
        self.has_lost_data = True

    @property
    def _has_stalled(self) -> bool:
        # FFmpeg may report a time-out as the stream's end.
        if self.is_network and self.arrivals:
            return self.arrivals.longest_wait >= self._network_timeout
        return self.tail is not None and self.tail.has_stalled

    @property
    def _so_far(self) -> str:
        return f"{self.time or 0:.1f} s"

    def _finish(self, error: Exception | None) -> None:
        """Tell how the source ended."""
        if error is not None and not isinstance(error, av.FFmpegError):
            raise error
        is_quiet = self._has_stalled or isinstance(error, av.ExitError | TimeoutError)
        if self.time is None and (is_quiet or error is None):
            raise UserError(f"{self.name} gave no frame. Check the source, or raise --wait.")
        if is_quiet:
            self.notify(
                f"Nothing has come from {self.name} for {self.patience:g} s, so it ends at "
                f"{self._so_far}. --wait sets how long to wait."
            )
        elif isinstance(error, av.FFmpegError) and self._is_closed_by_server(error):
            self.notify(f"{self.name} closed the connection, so it ends at {self._so_far}.")
        elif isinstance(error, av.FFmpegError):
            raise self._explained(error) from None
        elif self.has_timestamps and (file := Path(self.source).expanduser()).is_file():
            # Only now can it be held to the length that its header promises.
            note = read_timeline(file).end_note
            if note:
                self.notify(note)

    def _is_closed_by_server(self, error: av.FFmpegError) -> bool:
        """An HTTP stream of no stated length ends so, and FFmpeg calls that an I/O error."""
        is_open_ended = self.is_network and not self.has_length
        return is_open_ended and self.time is not None and error.errno == errno.EIO

    def _explained(self, error: av.FFmpegError) -> UserError:
        """FFmpeg's own text, and so the chained error, repeats the whole address."""
        if self.time is None:
            advice = (
                "Check the address, and that the stream is running."
                if self.is_network
                else "A file or pipe must be in a format that plays while it is written: MPEG-TS, "
                "Matroska or fragmented MP4."
            )
            return UserError(f"{self.name} cannot be read ({error.strerror}). {advice}")
        fault = "broke off" if self.is_network else "is damaged or cut off"
        return UserError(f"{self.name} {fault} after {self._so_far} ({error.strerror}).")

    def _open(self, resources: ExitStack) -> Any:
        source = self.source
        if self.is_network:
            is_rtsp = urlsplit(source).scheme.startswith("rtsp")
            options = _PROMPT | ({"rtsp_transport": "tcp"} if is_rtsp else {})
            return open_input(source, options=options, timeout=self._network_timeout)
        if camera := _CAMERA.fullmatch(source):
            return _open_camera(camera[1] or camera[2])
        if source == "-":
            descriptor = sys.stdin.fileno()
        else:
            path = Path(source).expanduser()
            if not path.exists() or path.is_dir():
                raise UserError(f"{path}: no such file, pipe or camera. Check the source.")
            if path.is_file() and _is_plain_mp4(path):
                return open_input(str(path.absolute()))
            descriptor = os.open(path, _READ_FLAGS)
            resources.callback(os.close, descriptor)
        self.tail = Tail(descriptor, self.patience, self.stop)
        return open_input(self.tail, options=_PROMPT)


def _is_plain_mp4(path: Path) -> bool:
    """It opens only when it is finished, and only if it can be read out of order."""
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return start[4:8] == b"ftyp" and b"mvex" not in start


def _open_camera(device: str) -> Any:
    kinds = {"darwin": ("avfoundation", device), "win32": ("dshow", f"video={device}")}
    kind, device = kinds.get(
        sys.platform, ("v4l2", f"/dev/video{device}" if device.isdecimal() else device)
    )
    try:
        return open_input(device, format=kind)
    except ValueError as error:
        raise UserError(
            f"The camera cannot be opened ({error}). Pipe it in from ffmpeg."
        ) from error
