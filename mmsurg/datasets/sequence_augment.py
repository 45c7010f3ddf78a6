"""The augmentation with which DACAT and SurgicalMamba fine-tune a frame encoder."""

from typing import Any

import cv2
import numpy as np
from mmaction.registry import TRANSFORMS
from mmcv.transforms import BaseTransform


@TRANSFORMS.register_module()
class SequenceAugment(BaseTransform):
    """A random crop, move and change of colour, drawn once for all frames of a sample.

    Needs and replaces `imgs` (uint8 RGB [n, H, W, 3]). The size stays as it is.

    Args:
        zoom: Frames are enlarged by this factor, and cropped back at a random place.
        probability: Of each of the move, the RGB shift, and the brightness and contrast.
        shift: The move's largest shift, as a share of the side.
        scale: Its largest change of scale, as a share.
        rotation: Its largest rotation, in degrees.
        rgb_shift: The most that is added to or taken from each channel, out of 255.
        brightness: The most that is added to or taken from all channels, as a share of 255.
        contrast: The largest change of gain, as a share.
    """

    def __init__(
        self,
        *,
        zoom: float = (224 + 40) / 224,
        probability: float = 0.5,
        shift: float = 0.05,
        scale: float = 0.05,
        rotation: float = 15,
        rgb_shift: float = 15,
        brightness: float = 0.2,
        contrast: float = 0.2,
    ) -> None:
        self.zoom, self.probability = zoom, probability
        self.shift, self.scale, self.rotation = shift, scale, rotation
        self.rgb_shift, self.brightness, self.contrast = rgb_shift, brightness, contrast

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        size = results["imgs"][0].shape[1::-1]
        matrix, table = self._draw_geometry(np.array(size)), self._draw_colours()
        moved = (
            cv2.warpAffine(frame, matrix, size, borderMode=cv2.BORDER_REFLECT_101)
            for frame in results["imgs"]
        )
        results["imgs"] = np.stack([cv2.LUT(frame, table) for frame in moved])
        return results

    def _draw(self, *limits: float) -> np.ndarray:
        """With `probability`, a number within plus and minus each limit. Otherwise zeros."""
        return (
            np.random.uniform(-1, 1, len(limits)) * limits * (np.random.rand() < self.probability)
        )

    def _draw_geometry(self, size: np.ndarray) -> np.ndarray:
        """The zoom, move and crop as one affine map [2, 3], so that a frame is resampled once."""
        angle, scale, *shift = self._draw(self.rotation, self.scale, self.shift, self.shift)
        matrix = cv2.getRotationMatrix2D((size - 1) / 2, angle, self.zoom * (1 + scale))
        crop = np.random.uniform(-0.5, 0.5, 2) * (self.zoom - 1)
        matrix[:, 2] += size * (self.zoom * np.array(shift) + crop)
        return matrix

    def _draw_colours(self) -> np.ndarray:
        """A table [256, 1, 3] of each channel's new levels."""
        levels = (np.arange(256)[:, None, None] + self._draw(*[self.rgb_shift] * 3)).clip(0, 255)
        brightness, contrast = self._draw(self.brightness, self.contrast)
        return (levels * (1 + contrast) + 255 * brightness).clip(0, 255).round().astype(np.uint8)
