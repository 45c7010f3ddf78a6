"""The one way in which a frame is brought to a model's size."""

from collections.abc import Iterator

import cv2
import numpy as np

from mmsurg.media.frames import Frames

JPEG_QUALITY = 95
# Stored in checkpoints, so that whatever serves a model can treat frames as its training did.
SHRINK_METHOD = {"resize": "area", "jpeg_quality": JPEG_QUALITY, "jpeg_sampling": "4:4:4"}
_JPEG_OPTIONS = [
    *(cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


def shrink_to_jpeg(picture: np.ndarray, size: int) -> bytes:
    """Squash an RGB picture to `size` x `size` and compress it."""
    small = cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), _JPEG_OPTIONS)[1].tobytes()


def decode_jpeg(data: bytes) -> np.ndarray:
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB, picture)


def as_cached(picture: np.ndarray, size: int) -> np.ndarray:
    """The picture as a model sees it, whether or not it came through the cache."""
    return decode_jpeg(shrink_to_jpeg(picture, size))


def shrunken(source: Frames, times: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """`as_cached` for each of the sorted times, in one pass."""
    return (as_cached(picture, size) for _, picture in source.scan(times))
