"""Digests of a recording's contents. Each is computed once, and kept while its files stay."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mmsurg.files import digest_of, file_digest, write_text
from mmsurg.media.cache import cache_root, recording_key
from mmsurg.media.frames import Frames

FORMAT_VERSION = 1


def bytes_digest(recording: Frames, cache: str | Path | None) -> str:
    """Changes if any byte of the recording does, and not when it is moved."""

    def compute() -> str:
        return digest_of([file_digest(file) for file in recording.files()])

    return _cached(compute, f"{recording_key(recording)}.bytes", cache)


def pixels_digest(recording: Frames, cache: str | Path | None, *, store: bool = True) -> str:
    """Of three decoded frames, so it survives a new container or stripped metadata.

    It is empty if the three are alike, since blank frames would match any other recording's.
    """

    def compute() -> str:
        # A power of two, because containers differ a little on a recording's length.
        seconds = recording.seconds()
        last = 2 ** math.floor(math.log2(0.9 * len(seconds)))
        frames = (recording.at([seconds[int(share * last)]]) for share in (0.5, 0.75, 1))
        digests = [hashlib.sha256(frame.tobytes()).hexdigest() for frame in frames]
        return digest_of(digests)[:32] if len({*digests}) > 1 else ""

    return _cached(compute, f"{recording_key(recording)}.pixels", cache, store)


def _cached(
    compute: Callable[[], str], name: str, cache: str | Path | None, store: bool = True
) -> str:
    # Folders are private, so users who share a cache each need their own.
    file = cache_root(cache) / f"digests-v{FORMAT_VERSION}-{digest_of(Path.home())[:8]}" / name
    with suppress(OSError):
        return file.read_text()
    digest = compute()
    if store:
        with suppress(OSError):
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            write_text(file, digest)
    return digest
