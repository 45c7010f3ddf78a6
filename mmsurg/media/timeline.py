"""When a video file has frames: its start, length, gaps and restarts, from its packets."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from mmsurg.errors import UserError
from mmsurg.files import cached_while_unchanged, digest_of
from mmsurg.media.cache_root import files_state, remembered
from mmsurg.media.colour import BT709, is_bt709
from mmsurg.media.cut_off import joined_wrongly, promised_seconds, require_whole
from mmsurg.media.streams import open_video, stream_notes
from mmsurg.media.timestamps import (
    LOOSE_SECONDS,
    REORDERED,
    Clock,
    Timing,
    decoded,
    frame_rate,
    is_mpeg_stream,
    shown_until,
    stated_timing,
)

FORMAT_VERSION = 1
# A smaller file is read again about as quickly as its record.
_BYTES_WORTH_A_RECORD = 16 << 20
_LONGEST_GROUP = 600


@dataclass(frozen=True)
class Timeline:
    """When a video's frames are shown. Times are in seconds from the first frame.

    Args:
        timing: What gives each frame its time.
        first_tick: The first frame's time on the stream's clock.
        tick: That clock's step in seconds, as numerator and denominator.
        rate: Frames a second.
        size: As in 1920x1080.
        is_even: Whether the header shows the frames to be evenly spaced.
        last_frame: When the last frame appears.
        duration: When it ends.
        gaps: The start and end of each stretch that has no frame.
        restarts: When the file's timestamps start again.
        stream_notes: Sentences for the user about its streams and its start.
        end_note: One about frames that are missing just before the end, or "".
        same_as_in_0_3: Whether version 0.3 read the same pictures, so that its caches still serve.
    """

    timing: Timing
    first_tick: float
    tick: list[int]
    rate: float
    size: str
    is_even: bool
    last_frame: float
    duration: float
    gaps: list[list[float]]
    restarts: list[float]
    stream_notes: list[str]
    end_note: str
    same_as_in_0_3: bool


@cached_while_unchanged
def read_timeline(path: Path) -> Timeline:
    """Only an MP4's header can rule gaps out. Other files are read through once, not decoded."""
    state = files_state([path])
    if state[path.name][0] < _BYTES_WORTH_A_RECORD:
        return _measure(path)
    key = digest_of([FORMAT_VERSION, av.__version__, str(path.resolve()), state])[:24]
    text = remembered(f"{key}.timeline", lambda: json.dumps(asdict(_measure(path))), None)
    return Timeline(**json.loads(text))


def frame_times(path: Path, timeline: Timeline) -> np.ndarray:
    """The second at which each frame appears, sorted."""
    with open_video(path) as (container, stream):
        clock = Clock(container, stream, timeline.timing)
        ticks = _ticks(clock, stream, container.demux(stream), timeline.first_tick)[0]
    return (ticks[:-1] - timeline.first_tick) * timeline.tick[0] / timeline.tick[1]


def untimed(path: Path, time: float) -> UserError:
    return UserError(
        f"{path}: the frames' timestamps are missing or out of order after {time:.1f} s. "
        "Convert the video, as with: ffmpeg -i FILE -crf 18 NEW.mp4"
    )


def _measure(path: Path) -> Timeline:
    timing, first, same_colours = _opening(path)
    with open_video(path) as (container, stream):
        clock, tick = Clock(container, stream, timing), stream.time_base
        assert tick is not None
        promised = promised_seconds(container, stream, first)
        is_even = bool(stream.frames) and stream.average_rate == stream.base_rate
        ticks, last_group = np.empty(0), list[av.Packet]()
        if timing == "pts" and _header_rules_out_gaps(container, stream, is_even):
            container.seek(int(first + max(promised - 3, 0) / tick), stream=stream)
            ticks, last_group = _ticks(clock, stream, container.demux(stream), first)
            if not ticks.size:
                container.seek(int(first), stream=stream)
        if not ticks.size:
            ticks, last_group = _ticks(clock, stream, _to_the_end(path, container, stream), first)
        if not ticks.size:
            raise untimed(path, 0)
        # FFmpeg reads on into a second Matroska file, but not into a third.
        if clock.restarts and container.format.name.startswith("matroska"):
            raise joined_wrongly(path, "its timestamps start again")
        times = (ticks - first) * tick.numerator / tick.denominator
        ends = shown_until(times)
        require_whole(path, container, last_group, times[-1], promised)
        # Loose timestamps do not tell just where the frames resume.
        resumes = np.minimum(times[1:] + LOOSE_SECONDS * (timing == "count"), times[-1])
        gaps = np.c_[ends, resumes][ends < times[1:]].tolist()
        is_first_stream = stream.index == container.streams.video[0].index
        notes, end_note = stream_notes(container, stream), ""
        lost = float((first - (stream.start_time or first)) * tick)
        if is_mpeg_stream(container) and lost > LOOSE_SECONDS:
            notes.append(
                f"The video starts between two key frames, so its first {lost:.1f} s cannot be "
                "decoded. Time counts from the first whole frame."
            )
        if is_mpeg_stream(container) and timing == "pts" and _lacks_last_frames(times):
            end_note = (
                f"Frames are missing just before the end, at {times[-1]:.1f} s. The file was "
                "trimmed there, or is cut off."
            )
        return Timeline(
            timing=timing,
            first_tick=first,
            tick=[tick.numerator, tick.denominator],
            rate=frame_rate(container, stream),
            size=f"{stream.width}x{stream.height}",
            is_even=is_even,
            last_frame=float(times[-2]),
            duration=float(times[-1]),
            gaps=gaps,
            restarts=[float((restart - first) * tick) for restart in clock.restarts],
            stream_notes=notes,
            end_note=end_note,
            same_as_in_0_3=(
                same_colours and is_first_stream and timing != "dts" and not gaps + clock.restarts
            ),
        )


def _opening(path: Path) -> tuple[Timing, float, bool]:
    """From the first frames: the timing, the first tick, and whether 0.3 had the colours right."""
    with open_video(path) as (container, stream):
        if not stream.time_base:
            raise untimed(path, 0)
        timing = stated_timing(container, stream)
        frames = _first_frames(container, stream, timing)
    shown = [frame.pts for frame in frames if frame.pts is not None]
    if timing == "pts" and shown != sorted(shown):
        with open_video(path) as (container, stream):
            frames = _first_frames(container, stream, timing := "dts")
    ticks = [frames[0].dts if timing == "dts" else None, frames[0].pts] if frames else []
    # Only its end releases the frames of a very short stream, so these have no dts.
    if (first := next((tick for tick in ticks if tick is not None), None)) is None:
        raise untimed(path, 0)
    follows_tag = frames[0].colorspace == BT709
    return timing, first, follows_tag or not is_bt709(frames[0])


def _first_frames(container: Any, stream: Any, timing: Timing) -> list[av.VideoFrame]:
    """One, or enough to tell whether the timestamps are in the order of storage."""
    packets = Clock(container, stream, timing).packets(container.demux(stream))
    head, decoder = list(islice(packets, REORDERED)), stream.codec_context
    stored = [packet.pts for packet in head if packet.pts is not None]
    # Copying a stream out of an AVI leaves them so.
    in_doubt = timing == "pts" and decoder.has_b_frames and stored == sorted(stored)
    return list(islice(decoded(chain(head, packets), decoder), REORDERED if in_doubt else 1))


def _header_rules_out_gaps(container: Any, stream: Any, is_even: bool) -> bool:
    if not container.format.name.startswith("mov") or not stream.frames or not stream.duration:
        return False
    seconds = stream.duration * stream.time_base
    if is_even and stream.base_rate >= 1 and abs(stream.frames / stream.base_rate - seconds) < 0.5:
        return True
    ticks = np.array([entry.timestamp for entry in stream.index_entries])
    steps = np.diff(ticks) * float(stream.time_base)
    return len(ticks) == stream.frames and bool(((steps > 0) & (steps <= 1)).all())


def _to_the_end(path: Path, container: Any, stream: Any) -> Iterator[av.Packet]:
    """The stream's packets. In some formats FFmpeg passes over a second, appended recording."""
    if container.format.name not in ("mpeg", "mpegts", "asf", "flv"):
        yield from container.demux(stream)
        return
    reached = 0
    for packet in container.demux():
        reached = max(reached, (packet.pos or 0) + packet.size)
        if packet.stream.index == stream.index:
            yield packet
    if (rest := (size := path.stat().st_size) - reached) > min(size / 10 + (1 << 14), 1 << 24):
        raise joined_wrongly(path, f"its last {rest / size:.0%} do not continue the video")


def _ticks(
    clock: Clock, stream: Any, packets: Iterable[av.Packet], first: float
) -> tuple[np.ndarray, list[av.Packet]]:
    """The frames' sorted times and then the end, and the packets from the last key frame on."""
    starts: list[float] = []
    lengths: list[float] = []
    group: list[av.Packet] = []
    for packet in clock.packets(packets):
        if packet.is_keyframe or len(group) > _LONGEST_GROUP:
            group.clear()
        group.append(packet)
        own = packet.dts if clock.timing == "dts" else packet.pts
        if not packet.is_discard and (starts or own is not None):
            starts.append(starts[-1] + lengths[-1] if own is None else own)
            lengths.append(packet.duration or clock.frame_ticks)
    if not (shown := sorted(start for start in starts if start >= first)):
        return np.array([first, first + clock.frame_ticks] if starts else []), group
    if clock.timing != "dts":
        return np.array([*shown, shown[-1] + lengths[starts.index(shown[-1])]]), group
    if starts != sorted(starts):
        return np.empty(0), group
    # The decoder still holds some frames when the packets end.
    held = np.arange(1, stream.codec_context.reorder_depth + 2)
    return np.r_[shown, shown[-1] + held * clock.frame_ticks], group


def _lacks_last_frames(times: np.ndarray) -> bool:
    """A cut takes away B-frames, which are stored after a frame that is shown later."""
    steps = np.diff(times[-4 * REORDERED :])
    steady, last = steps[:-REORDERED], steps[-REORDERED:]
    return bool(steady.size and last.max() > 1.5 * steady.max())
