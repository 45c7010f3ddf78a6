"""Opening a file with FFmpeg, and choosing the video stream that holds the operation."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoStream

from mmsurg.errors import UserError

_THUMBNAILS = Disposition.attached_pic | Disposition.timed_thumbnails


def open_input(source: Any, **options: Any) -> InputContainer:
    return av.open(source, "r", **options)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The file and its main stream. FFmpeg's errors become messages that name the file."""
    try:
        # An absolute path keeps FFmpeg from reading a name like "10:30.mp4" as a protocol.
        with open_input(str(path.absolute())) as container:
            stream = main_stream(container, path)
            try:
                yield container, stream
            finally:
                # Freeing a busy decoder holds the GIL while it waits for its threads. These
                # need the GIL to log, if a program has turned PyAV's log on.
                stream.codec_context.flush_buffers()
    except av.FFmpegError as error:
        raise UserError(
            f"{path}: not a readable video ({error.strerror}); it may be cut off. "
            "Copy or download it again."
        ) from error


def main_stream(container: InputContainer, name: object) -> VideoStream:
    """The only stream that moves, or else the one that is both the default and the largest."""
    streams = _moving_streams(container)
    if not streams:
        raise UserError(f"{name}: there is no video track. Check the path.")
    best, *others = sorted(streams, key=_pixels, reverse=True)
    defaults = [stream.index for stream in streams if stream.disposition & Disposition.default]
    if others and (_pixels(others[0]) == _pixels(best) or defaults != [best.index]):
        described = " and ".join(_describe(container, stream) for stream in streams)
        raise UserError(
            f"{name} holds several videos, {described}, and does not say which is the operation. "
            "Keep stream N alone, with: ffmpeg -i FILE -map 0:v:N -c copy NEW.mkv"
        )
    if best.codec_context is None:
        raise UserError(f"{name}: FFmpeg does not know its codec. Convert it.")
    return best


def stream_notes(container: InputContainer, chosen: VideoStream) -> list[str]:
    return [
        f"Video {_describe(container, chosen)} is read, as the default and the largest. "
        f"Video {_describe(container, other)} is not."
        for other in _moving_streams(container)
        if other.index != chosen.index
    ]


def stated_seconds(stream: VideoStream, start: float = 0) -> float | None:
    """The stream's length as the header has it, given the time of its first frame."""
    # Matroska gives each track's end in a tag. Its `duration` may be that of the whole file.
    with suppress(ValueError):
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "").split(":"))
        if stream.container.format.name.startswith("matroska"):
            return 3600 * hours + 60 * minutes + seconds - start
    return (
        float(stream.duration * stream.time_base) if stream.duration and stream.time_base else None
    )


def _moving_streams(container: InputContainer) -> list[VideoStream]:
    """Without cover art and thumbnails. A single picture counts only if there is nothing else."""
    streams = [s for s in container.streams.video if not s.disposition & _THUMBNAILS]
    return [stream for stream in streams if not _is_one_picture(stream)] or streams


def _is_one_picture(stream: VideoStream) -> bool:
    return stream.frames == 1 or 0 < (stated_seconds(stream) or 0) <= 1


def _pixels(stream: VideoStream) -> int:
    return stream.width * stream.height if stream.codec_context else 0


def _describe(container: InputContainer, stream: VideoStream) -> str:
    size = f"{stream.width} x {stream.height}" if stream.codec_context else "unknown codec"
    return f"stream {container.streams.video.index(stream)} ({size})"
