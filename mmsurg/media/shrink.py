"""The one way in which a frame is brought to a model's size."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from mmsurg.media.borders import content_box
from mmsurg.media.frames import Frames

JPEG_QUALITY = 95
_JPEG_OPTIONS = [
    *(cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


@dataclass(frozen=True)
class Shrink:
    """Turns a frame into the picture that a model sees, whether or not it is cached.

    Args:
        size: The side of the square that the frame is squashed to.
        crop_borders: Cut off the frame's black borders first.

    Shape:
        Input: uint8 RGB [H, W, 3]. Output: uint8 RGB [size, size, 3].
    """

    size: int
    crop_borders: bool = False

    @classmethod
    def from_settings(cls, preprocessing: Mapping[str, Any]) -> Self:
        """From the `preprocessing` of a checkpoint's record or of an ONNX file's metadata."""
        return cls(preprocessing["size"], preprocessing.get("crop_borders", False))

    @property
    def settings(self) -> dict[str, Any]:
        """Stored with a model, so that whatever serves it can treat frames as its training did."""
        method = {"resize": "area", "jpeg_quality": JPEG_QUALITY, "jpeg_sampling": "4:4:4"}
        return {"size": self.size, "crop_borders": bool(self.crop_borders), **method}

    @property
    def key(self) -> int | str:
        """What the caches know these settings by."""
        return f"{self.size}-cropped" if self.crop_borders else self.size

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return decode_jpeg(self.to_jpeg(frame))

    def crop(self, frame: np.ndarray) -> np.ndarray:
        """The part of the frame that the model sees, at its full size."""
        return frame[content_box(frame)] if self.crop_borders else frame

    def to_jpeg(self, frame: np.ndarray) -> bytes:
        small = cv2.resize(self.crop(frame), (self.size, self.size), interpolation=cv2.INTER_AREA)
        bgr = cv2.cvtColor(small, cv2.COLOR_RGB2BGR)
        return cv2.imencode(".jpg", bgr, _JPEG_OPTIONS)[1].tobytes()

    def scan(self, source: Frames, times: np.ndarray) -> Iterator[np.ndarray]:
        """The picture for each of the sorted times, in one pass."""
        return (self(frame) for _, frame in source.scan(times))


def decode_jpeg(data: bytes) -> np.ndarray:
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB, picture)
