"""The time at which each frame is shown, for files and live streams alike.

Times here are in ticks of the stream's time base. `Clock.packets` makes a clock that restarts run
on, and `Clock.frames` then takes each decoded frame's time from the source that `Timing` names.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import Any, Literal

import av
import numpy as np

from mmsurg.media.xvid import restamped, stamps_by_input

# pts: a frame carries its own time.
# dts: the timestamps are in the order of storage, as in an AVI with B-frames. A decoder returns
#   frames in the order of display, each when it is due: at the time of the packet that releases it.
# count: MPEG-PS stamps blocks of bytes, so single frames go without, or get a neighbour's.
Timing = Literal["pts", "dts", "count"]
Stamped = Iterator[tuple[float | None, av.VideoFrame]]

# By how much a timestamp may be off where frames do not carry their own.
LOOSE_SECONDS = 0.25
# No codec stores a frame further than this from its place in the order of display.
REORDERED = 16
_STAMPS_THAT_AGREE = 25
# MPEG's 33-bit clock wraps, so FFmpeg reports a long step back as a step of over this many ticks.
_HALF_WRAP = 2**32


def stated_timing(container: Any, stream: Any) -> Timing:
    """What the container and the codec tell, without decoding."""
    decoder = stream.codec_context
    if container.format.name == "mpeg":
        return "count"
    if container.format.name == "avi" and decoder.name in ("h264", "hevc"):
        return "dts"
    return "dts" if stamps_by_input(container, decoder) else "pts"


def is_mpeg_stream(container: Any) -> bool:
    """MPEG-TS and MPEG-PS have no header that gives their length."""
    return container.format.name in ("mpeg", "mpegts")


def frame_rate(container: Any, stream: Any) -> float:
    rates = [rate for rate in (stream.average_rate, stream.guessed_rate) if rate] or [25]
    # An AVI's average counts its empty packets too.
    return float(min(rates) if container.format.name == "avi" else rates[0])


def shown_until(times: np.ndarray) -> np.ndarray:
    """When each frame but the last leaves the screen. All times are in seconds, and sorted.

    A frame lasts until the next. If that is over a second late, the recording has a gap, and the
    frame lasts as long as the one before it, or a second at most.
    """
    lengths = np.diff(times)
    usual = np.minimum(np.r_[1.0, lengths][:-1], 1.0)
    return np.where(lengths > 1 + usual / 2, times[:-1] + usual, times[1:])


class Clock:
    """Times one pass over a stream. `restarts` gets the time of each restart that it passes."""

    def __init__(self, container: Any, stream: Any, timing: Timing) -> None:
        self.timing, self.restarts = timing, list[float]()
        # Holes lower the average rate, and must not lengthen a frame that is counted on.
        rate = (timing == "dts" and stream.guessed_rate) or frame_rate(container, stream)
        self.frame_ticks = 1 / float(rate) / float(stream.time_base)
        self._slack = LOOSE_SECONDS / float(stream.time_base)
        self._is_mpeg4 = stream.codec_context.name == "mpeg4"
        self._longest_step = _HALF_WRAP if is_mpeg_stream(container) else math.inf
        # Older codecs pass over the frames that they cannot decode, and these call them damaged.
        is_strict = stream.codec_context.name in ("h264", "hevc")
        self._needs_key_frame = is_strict and container.format.name == "mpegts"

    def decodable(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Those with data, less any at the start that refer to frames before it."""
        filled = (packet for packet in packets if packet.size)
        return _from_first_key_frame(filled) if self._needs_key_frame else filled

    def packets(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """The decodable ones, with the timestamps that `frames` needs."""
        filled = self.decodable(packets)
        if self.timing != "dts":
            return self._without_restarts(filled)
        return restamped(filled, self.frame_ticks) if self._is_mpeg4 else filled

    def _without_restarts(self, source: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """After a restart the packets are shifted, to follow on from the last frame."""
        ahead, shift, last_dts, recent = deque[av.Packet](), 0, None, list[int]()
        latest = end = -math.inf
        while (packet := ahead.popleft() if ahead else next(source, None)) is not None:
            if packet.pts is not None and not packet.is_discard:
                # A key frame is shown after all that is stored before it, and others nearly so.
                settled = recent[0] if len(recent) > REORDERED else -math.inf
                earliest = (latest if packet.is_keyframe else settled) - self._slack
                if recent and not earliest <= packet.pts + shift <= latest + self._longest_step:
                    if packet.is_keyframe or packet.dts is None or last_dts is None:
                        shift = round(end - self._first_shown(packet, source, ahead))
                    else:
                        shift = round(last_dts + self.frame_ticks - packet.dts)
                    self.restarts.append(end)
                packet.pts += shift
                latest = max(latest, packet.pts)
                end = max(end, packet.pts + (packet.duration or self.frame_ticks))
                heapq.heappush(recent, packet.pts)
                if len(recent) > REORDERED + 1:
                    heapq.heappop(recent)
            if packet.dts is not None:
                packet.dts = last_dts = packet.dts + shift
            yield packet

    def frames(self, frames: Iterable[av.VideoFrame]) -> Stamped:
        """Each decoded frame with its time, which is None until some frame has had one."""
        if self.timing == "count":
            yield from self._counted(frames)
            return
        time: float | None = None
        for frame in frames:
            own = frame.pts if self.timing == "pts" else frame.dts
            # Some frames go without, and one packet may release several.
            if time is not None and (own is None or (self.timing == "dts" and own <= time)):
                time += self.frame_ticks
            else:
                time = own
            yield time, frame

    @staticmethod
    def _first_shown(key: Any, source: Iterator[av.Packet], ahead: deque[av.Packet]) -> int:
        """B-frames that are stored after a key frame may be shown before it."""
        first = key.pts
        for place in range(REORDERED):
            if place == len(ahead):
                if (packet := next(source, None)) is None:
                    break
                ahead.append(packet)
            if ahead[place].is_keyframe or (pts := ahead[place].pts) is None or pts > key.pts:
                break
            first = min(first, pts)
        return first

    def _counted(self, frames: Iterable[av.VideoFrame]) -> Stamped:
        starts: deque[float] = deque(maxlen=_STAMPS_THAT_AGREE)
        start = None
        for number, frame in enumerate(frames):
            if frame.pts is not None:
                starts.append(own := frame.pts - number * self.frame_ticks)
                # The count gives way after a break in the recording, or some dropped frames.
                agree = len(starts) == starts.maxlen and max(starts) - min(starts) <= 1
                if start is None or agree or abs(own - start) > self._slack:
                    start = own
            yield None if start is None else start + number * self.frame_ticks, frame


def _from_first_key_frame(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """A capture of a running stream starts between two key frames."""
    keys = ((place, packet) for place, packet in enumerate(packets) if packet.is_keyframe)
    skipped, key = next(keys, (0, None))
    if key is not None:
        # B-frames that are stored after it and shown before it need the skipped frames too.
        start = key.pts if skipped and key.pts is not None else -math.inf
        yield key
        yield from dropwhile(lambda packet: packet.pts is not None and packet.pts < start, packets)


def decoded(packets: Iterable[av.Packet], decoder: Any) -> Iterator[av.VideoFrame]:
    """The packets' frames, and then those that the decoder still holds."""
    for packet in packets:
        yield from decoder.decode(packet)
    yield from decoder.decode(None)
