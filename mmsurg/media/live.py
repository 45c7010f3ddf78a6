"""Frames as they arrive from a growing file, a pipe, a camera or a stream address."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlsplit

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from mmsurg.errors import UserError
from mmsurg.media.video import VideoFile, open_input, upright_rgb

_CAMERA = re.compile(r"camera:(.+)|(/dev/video\d+)")
_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
# Little probing, so that the first answer does not wait for seconds of video.
_PROMPT = {"probesize": "65536", "analyzeduration": "500000"}


def shown_name(source: str) -> str:
    """Without folders, or an address's user, password, path and query, which can all hold keys."""
    if not _ADDRESS.match(source):
        return "standard input" if source == "-" else Path(source).name
    scheme, _, rest = source.partition("://")
    authority = re.split("[/?#]", rest)[0]
    # With an @ further on, there is no telling where a password ends.
    host = "..." if "@" in rest[len(authority) :] else authority.rpartition("@")[2]
    return f"{scheme}://{host}"


def follow(source: str, *, patience: float = 10) -> Iterator[tuple[float, np.ndarray]]:
    """Seconds from the first frame, and each RGB frame, until `patience` seconds bring no more."""
    name, first, last = shown_name(source), None, -1.0
    # Networks lose packets, and the picture recovers at the next key frame.
    is_lossy = _ADDRESS.match(source) is not None
    try:
        with ExitStack() as stack:
            container = stack.enter_context(_open(source, patience, stack))
            if not container.streams.video:
                raise UserError(f"{name} has no video track. Check the source.")
            stream, converter = container.streams.video[0], VideoReformatter()
            if not is_lossy:
                stream.codec_context.options = {"err_detect": "explode"}
            for number, frame in enumerate(_decoded(container, stream, is_lossy)):
                is_timed = frame.pts is not None
                moment = (
                    (frame.time or 0.0) if is_timed else number / float(stream.guessed_rate or 25)
                )
                first = moment if first is None else first
                if not is_lossy and (frame.is_corrupt or moment - first <= last):
                    raise UserError(f"{name}: the video is damaged after {max(last, 0):.1f} s.")
                if not frame.is_corrupt and moment - first > last:
                    last = moment - first
                    yield last, upright_rgb(frame, converter)
    except av.FFmpegError as error:
        place = "cannot be read" if first is None else f"is damaged or cut off after {last:.1f} s"
        # FFmpeg's own text, and so the chained error, repeats the whole address.
        raise UserError(
            f"{name} {place} ({error.strerror}). A file or pipe must be in a format that plays "
            "while it is written: MPEG-TS, Matroska or fragmented MP4."
        ) from None
    if first is None:
        raise UserError(f"{name} gave no frame. Check the source.")
    if not is_lossy and (file := Path(source).expanduser()).is_file() and is_timed:
        # Only now can it be held to the length that its header promises.
        VideoFile(file)


def _decoded(container: Any, stream: Any, is_lossy: bool) -> Iterator[av.VideoFrame]:
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if not is_lossy:
                raise


def _open(source: str, patience: float, stack: ExitStack) -> Any:
    if _ADDRESS.match(source):
        is_rtsp = urlsplit(source).scheme.startswith("rtsp")
        options = _PROMPT | ({"rtsp_transport": "tcp"} if is_rtsp else {})
        return open_input(source, options=options, timeout=patience)
    if camera := _CAMERA.fullmatch(source):
        device = camera[1] or camera[2]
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
    if source == "-":
        return open_input(_Tail(sys.stdin.buffer, 0), options=_PROMPT)
    path = Path(source).expanduser()
    if not path.exists() or path.is_dir():
        raise UserError(f"{path}: no such file, pipe or camera. Check the source.")
    file = stack.enter_context(path.open("rb"))
    start = file.peek(1 << 16) if path.is_file() else b""
    if start[4:8] == b"ftyp" and b"mvex" not in start:
        # A plain MP4 opens only when it is finished, and only if it can be read out of order.
        return open_input(str(path.absolute()))
    return open_input(_Tail(file, patience if path.is_file() else 0), options=_PROMPT)


class _Tail:
    """A file that cannot seek, and whose end counts only once it has stayed for `patience`."""

    def __init__(self, file: BinaryIO | Any, patience: float) -> None:
        self.file: Any = file
        self.patience = patience

    def read(self, size: int) -> bytes:
        deadline = time.monotonic() + self.patience
        while not (data := self.file.read1(size)) and time.monotonic() < deadline:
            time.sleep(0.05)
        # FFmpeg asks again after the end.
        self.patience *= bool(data)
        return data
