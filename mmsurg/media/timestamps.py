"""A timestamp for each frame, in containers that give some frames none or the wrong one."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import av

Stamped = Iterator[tuple[float | None, av.VideoFrame]]
# By how much a loose timestamp may be off.
LOOSE_SECONDS = 0.25
_STAMPS_THAT_AGREE = 25


def has_loose_timestamps(container: Any, stream: Any) -> bool:
    return container.format.name == "mpeg" or _loses_order(container, stream)


def stamped_frames(container: Any, stream: Any, ticks_in_frame: float) -> Stamped:
    """In the order in which they are shown."""
    if _loses_order(container, stream):
        return _by_place(container, stream)
    if container.format.name == "mpeg":
        return _by_count(container, stream, ticks_in_frame)
    return ((frame.pts, frame) for frame in container.decode(stream))


def packet_times(container: Any, stream: Any, ticks_in_frame: float) -> list[tuple[float, float]]:
    """The start and length, in ticks, of each remaining packet that is meant to be shown."""
    times: list[tuple[float, float]] = []
    for packet in container.demux(stream):
        if packet.size and not packet.is_discard and (times or packet.pts is not None):
            start = sum(times[-1]) if packet.pts is None else packet.pts
            times.append((start, packet.duration or ticks_in_frame))
    return times


def _loses_order(container: Any, stream: Any) -> bool:
    decoder = stream.codec_context
    return container.format.name == "avi" and decoder.name in ("h264", "hevc")


def _by_place(container: Any, stream: Any) -> Stamped:
    """AVI numbers its packets as they are stored, which with B-frames is not as they are shown."""
    places, has_begun = deque[int](), False
    for packet in container.demux(stream):
        places.append(packet.pts)
        for frame in packet.decode():
            # A recording that starts between key frames has packets that give no frame.
            while not has_begun and places[0] < frame.pts:
                places.popleft()
            has_begun = True
            yield places.popleft(), frame


def _by_count(container: Any, stream: Any, ticks_in_frame: float) -> Stamped:
    """MPEG-PS stamps blocks of bytes, so single frames go without, or get a neighbour's."""
    starts: deque[float] = deque(maxlen=_STAMPS_THAT_AGREE)
    start, slack = None, LOOSE_SECONDS / stream.time_base
    for number, frame in enumerate(container.decode(stream)):
        if frame.pts is not None:
            starts.append(own := frame.pts - number * ticks_in_frame)
            # The count gives way after a break in the recording, or some dropped frames.
            agree = len(starts) == starts.maxlen and max(starts) - min(starts) <= 1
            if start is None or agree or abs(own - start) > slack:
                start = own
        yield None if start is None else start + number * ticks_in_frame, frame
