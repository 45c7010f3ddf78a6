"""Keys and digests of a recording. Each digest is computed once, and kept while its files stay."""

import hashlib
import math
from pathlib import Path

from mmsurg.files import digest_of, file_digest
from mmsurg.media.cache_root import files_state, remembered
from mmsurg.media.frames import Frames


def recording_key(source: Frames) -> str:
    """Changes when a recording's files are changed, moved or touched. None of them is read."""
    numbering = source.first_number if source.step == 1 else [source.first_number, source.step]
    state = files_state(source.files())
    # Folders are private, so users who share a root each need their own.
    return digest_of([str(source.path.resolve()), str(Path.home()), numbering, state])[:24]


def bytes_digest(recording: Frames, cache: str | Path | None) -> str:
    """Changes if any byte of the recording does, and not when it is moved."""

    def compute() -> str:
        return digest_of([file_digest(file) for file in recording.files()])

    return remembered(f"{recording_key(recording)}.bytes", compute, cache)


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

    return remembered(f"{recording_key(recording)}.rgb", compute, cache, store=store)
