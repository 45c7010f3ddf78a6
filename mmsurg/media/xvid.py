"""The timestamps of Xvid and DivX streams with B-frames.

These encoders give back one packet for each frame that they are given, and the packet is stamped
with that frame's time, whichever frame it holds. While they collect the frames for a longer run of
B-frames than any before, they give nothing, which leaves a hole although no frame is missing.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import av

# A packed stream stores a B-frame in the packet of the frame before it.
_PACKED = re.compile(rb"DivX\d+(Build|b)\d+p")
_ENCODER = re.compile(rb"XviD\d|DivX\d")
# The two bits after a frame's start code are its type, and 2 is B.
_B_FRAME = re.compile(rb"\x00\x00\x01\xb6[\x80-\xbf]")
_OTHER_FRAME = re.compile(rb"\x00\x00\x01\xb6[^\x80-\xbf]")


def stamps_by_input(container: Any, decoder: Any) -> bool:
    header = decoder.extradata or b""
    is_delayed = container.format.name == "avi" and decoder.has_b_frames and _ENCODER.search(header)
    return decoder.name == "mpeg4" and bool(_PACKED.search(header) or is_delayed)


def restamped(packets: Iterable[av.Packet], frame_ticks: float) -> Iterator[av.Packet]:
    """Each packet's `dts` becomes the time of the frame that it releases from the decoder."""
    last: float | None = None
    inputs, delay, due = deque[float](), 0, None
    # Some writers fill the holes with packets of one byte.
    for group, b_frames in _groups(packet for packet in packets if packet.size > 1):
        for packet in group:
            own = packet.dts if packet.dts is not None else packet.pts
            if own is not None:
                while last is not None and delay < b_frames and own - last > 1.5 * frame_ticks:
                    inputs.append(last := last + frame_ticks)
                    delay += 1
                inputs.append(last := own)
                packet.dts = round(own - frame_ticks if due is None else due)
                due = inputs.popleft()
            yield packet


def _groups(packets: Iterable[av.Packet]) -> Iterator[tuple[list[av.Packet], int]]:
    """The packets of each I- or P-frame and the B-frames after it, and the number of those."""
    group, b_frames = list[av.Packet](), 0
    for packet in packets:
        data = bytes(packet)
        if group and _OTHER_FRAME.search(data):
            yield group, b_frames
            group, b_frames = [], 0
        group.append(packet)
        b_frames += len(_B_FRAME.findall(data))
    yield group, b_frames
