"""A decoded frame as the RGB picture that a player shows."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter

# FFmpeg's numbers for a frame's colour matrix.
BT709, UNSPECIFIED = 1, 2


def is_bt709(frame: av.VideoFrame) -> bool:
    """Many recorders leave the matrix untagged. Players then take BT.709 for HD, and so do we."""
    is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
    return frame.colorspace == BT709 or (frame.colorspace == UNSPECIFIED and is_hd)


def upright_rgb(frame: av.VideoFrame, converter: VideoReformatter) -> np.ndarray:
    """One `converter` for all frames spares building its tables for each."""
    matrix = "itu709" if is_bt709(frame) else None
    picture = converter.reformat(frame, format="rgb24", src_colorspace=matrix).to_ndarray()
    return np.rot90(picture, round(frame.rotation / 90))
