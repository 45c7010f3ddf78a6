"""Which moments of a clip become its frames."""

import numpy as np

from mmsurg.errors import UserError

CLIP_SECONDS = 4
# The paper's 8 frames, 8 apart, at 25 fps.
VIDEO_SPAN_SECONDS = 2.56


def frame_offsets(kind: str, num_frames: int) -> np.ndarray:
    """Seconds from a clip's start to each of its frames, for `kind` "video" or "images".

    All are below CLIP_SECONDS, so the clip that ends at t has no frame at or after t.
    """
    if num_frames < 1:
        raise UserError(f"data.num_frames must be positive, not {num_frames}.")
    if kind == "video":
        return np.arange(num_frames) * VIDEO_SPAN_SECONDS / num_frames
    if num_frames % CLIP_SECONDS:
        raise UserError(
            f"A clip from 1 fps images repeats its {CLIP_SECONDS} frames equally, so "
            f"data.num_frames must be a multiple of {CLIP_SECONDS}, not {num_frames}."
        )
    return np.arange(CLIP_SECONDS, dtype=float).repeat(num_frames // CLIP_SECONDS)
