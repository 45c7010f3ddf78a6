"""Decoding only the packets that some wanted frames depend on."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import av
import numpy as np

# More than any codec puts between a frame and one that is shown before it.
_REORDERED = 32


class Packets(NamedTuple):
    """In the order of decoding. An edit list has some decoded that are not shown."""

    pts: np.ndarray
    is_key: np.ndarray
    is_shown: np.ndarray


def list_packets(packets: Iterator[av.Packet], last_pts: float) -> Packets | None:
    """Those up to a little past `last_pts`, or None if their timestamps cannot be relied on."""
    rows, beyond = [], 0
    for packet in packets:
        if packet.pts is None:
            return None
        rows.append((packet.pts, packet.is_keyframe, not packet.is_discard))
        if (beyond := beyond + (packet.pts > last_pts)) > _REORDERED:
            break
    if not rows:
        return None
    found = Packets(*map(np.array, zip(*rows, strict=True)))
    order = np.argsort(found.pts)
    is_in_order = (np.abs(order - np.arange(len(rows))) <= _REORDERED).all()
    return found if found.is_key[0] and is_in_order and np.diff(found.pts[order]).all() else None


def decode_only(
    packets: Iterator[av.Packet], listed: Packets, wanted: np.ndarray, decoder: Any
) -> Iterator[av.VideoFrame]:
    """The frames whose timestamps are `wanted`, among some others. `packets` are those listed."""
    is_wanted, keys = np.isin(listed.pts, wanted), np.flatnonzero(listed.is_key)
    group = listed.is_key.cumsum() - 1
    # In an open group, the frames that are shown before the key frame lean on the last group too.
    is_leading = listed.pts < listed.pts[keys][group]
    first_needed = np.where(is_wanted, keys[(group - is_leading).clip(0)], len(group))
    is_needed = np.minimum.accumulate(first_needed[::-1])[::-1] <= np.arange(len(group))
    follows_on = np.r_[False, is_needed][keys][group]
    is_last = is_needed & ~np.r_[is_needed[1:], False]
    is_needed &= follows_on | ~is_leading
    for index, packet in enumerate(islice(packets, len(group))):
        if is_needed[index]:
            decoder.skip_frame = "DEFAULT" if is_wanted[index] else "NONREF"
            yield from decoder.decode(packet)
        if is_last[index]:
            yield from decoder.decode(None)
            decoder.flush_buffers()
