"""Signs that a video file ends before its recording did."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import av

from mmsurg.errors import UserError
from mmsurg.media.streams import stated_seconds
from mmsurg.media.timestamps import decoded, is_mpeg_stream

# Headers round the length, and some count a sound track that runs on a little.
HEADER_SLACK_SECONDS = 1.0
_TS_PACKET_SIZES = (188, 192, 204)
# What FFmpeg leaves in the header of an AVI that it could not finish, as in a pipe.
_UNKNOWN_FRAME_COUNT = 1 << 30
# Where a header gives the file's size, and in what form: ASF's file properties and FLV's metadata.
_STATED_BYTES = {
    "asf": (re.escape(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")) + b".{24}(.{8})", "<Q"),
    "flv": (rb"\x00\x08filesize\x00(.{8})", ">d"),
}


def promised_seconds(container: Any, stream: Any, first_tick: float) -> float:
    """The length that the header gives, from the first frame, or 0 if it gives none."""
    start = first_tick * float(stream.time_base)
    if is_mpeg_stream(container):
        return 0
    # FFmpeg shortens a cut AVI's duration to match, but leaves its count of frames.
    if container.format.name == "avi":
        is_known = stream.frames != _UNKNOWN_FRAME_COUNT
        return float(stream.frames * stream.time_base) - start if is_known else 0
    if container.format.name != "asf" and (stated := stated_seconds(stream, start)) is not None:
        return stated
    # With several streams, the container's length may be the sound's. ASF has no other.
    return (container.duration or 0) / av.time_base - start if len(container.streams) == 1 else 0


def require_whole(
    path: Path, container: Any, last_group: Sequence[av.Packet], duration: float, promised: float
) -> None:
    """`last_group` holds the stream's packets from its last key frame on."""
    if duration < promised - HEADER_SLACK_SECONDS:
        raise UserError(
            f"{path}: the video is cut off at {duration:.1f} s of {promised:.1f} s. "
            "Copy or download it again."
        )
    name = container.format.name
    boxes, is_last_whole = _boxes(path) if name.startswith("mov") else ([], True)
    if boxes.count(b"moov") > 1:
        raise joined_wrongly(path, "it holds several MP4 files")
    size, stated_size = path.stat().st_size, _stated_bytes(path, name)
    if stated_size and _starts_again_at(path, stated_size):
        raise joined_wrongly(path, f"it holds several {name.upper()} files")
    if (
        # A tool may have removed the index at the end.
        size < 0.999 * stated_size
        or (not is_last_whole and boxes[-1] in (b"moof", b"mdat"))
        or any(packet.is_corrupt for packet in last_group[-1:])
        or (name == "mpegts" and _ends_inside_a_ts_packet(path, last_group))
        or (is_mpeg_stream(container) and _ends_inside_a_frame(last_group))
    ):
        raise UserError(
            f"{path}: the video is cut off at about {duration:.0f} s. Copy or download it again. "
            "If the recording really ended there, convert it: ffmpeg -i FILE -crf 18 NEW.mp4"
        )


def joined_wrongly(path: Path, sign: str) -> UserError:
    return UserError(
        f"{path}: {sign}, so that parts of it would be lost. If it was joined from several "
        f"files, put these in a folder, as part1{path.suffix}, part2{path.suffix} and so on."
    )


def _stated_bytes(path: Path, format_name: str) -> int:
    """The file's size as its header has it, or 0."""
    if format_name not in _STATED_BYTES:
        return 0
    pattern, form = _STATED_BYTES[format_name]
    with path.open("rb") as file:
        found = re.search(pattern, file.read(1 << 16), re.DOTALL)
    size = struct.unpack(form, found[1])[0] if found else 0
    # The header of a live stream may hold any number there.
    return int(size) if 0 < size < 1 << 40 and size != (1 << 32) - 1 else 0


def _starts_again_at(path: Path, place: int) -> bool:
    with path.open("rb") as file:
        signature = file.read(4)
        file.seek(place)
        return file.read(4) == signature


def _boxes(path: Path) -> tuple[list[bytes], bool]:
    """The kinds of an MP4's boxes, and whether the last fits. Cameras may append other data."""
    size, start, kinds = path.stat().st_size, 0, []
    with path.open("rb", buffering=0) as file:
        while start <= size and len(header := file.read(16)) >= 8:
            length, kind, long_length = struct.unpack(">I4sQ", header.ljust(16, b"\xff"))
            kinds.append(kind)
            # Length 0 means "to the end", and 1 that a longer field follows.
            if (length := long_length if length == 1 else length) < 8:
                break
            file.seek(min(start := start + length, size))
    return kinds, start <= size


def _ends_inside_a_ts_packet(path: Path, packets: Sequence[av.Packet]) -> bool:
    size = path.stat().st_size
    # A capture may also start inside one.
    starts = {0, *(packet.pos for packet in packets[-1:] if packet.pos)}
    return all((size - start) % length for start in starts for length in _TS_PACKET_SIZES)


def _ends_inside_a_frame(group: Sequence[Any]) -> bool:
    if not group or not group[0].is_keyframe:
        return False
    # Frames that are shown before the key frame need the group before it.
    key = group[0].pts or 0
    *before, last = [packet for packet in group if packet.pts is None or packet.pts >= key]
    decoder: Any = av.CodecContext.create(last.stream.codec_context.name, "r")
    decoder.extradata, decoder.thread_count = last.stream.codec_context.extradata, 1
    decoder.options = {"err_detect": "explode"}
    try:
        if any(frame.is_corrupt for packet in before for frame in decoder.decode(packet)):
            return False
    except av.FFmpegError:
        return False  # Damage further back is named when it is decoded.
    try:
        return any(frame.is_corrupt for frame in decoded([last], decoder))
    except av.FFmpegError:
        return True
