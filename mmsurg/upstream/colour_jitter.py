"""mmaction2's `ColorJitter` adds a negative number to uint8 hues, which NumPy 2 refuses.

It also draws the order of its operations when it is built, before the run is seeded.
"""

from functools import cache
from typing import Any

import cv2
import numpy as np

# OpenCV's hue goes round in this many steps.
_HUES = 180


def _adjust_hue(img: np.ndarray, factor: float) -> np.ndarray:
    hsv = cv2.cvtColor(img.clip(0, 255).astype(np.uint8), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0].astype(np.int16) + int(factor * 255)) % _HUES
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).astype(np.float32)


@cache
def repair_colour_jitter() -> None:
    # Half a second of start-up that only a command with a dataset need pay.
    from mmaction.datasets.transforms import ColorJitter

    stock_transform = ColorJitter.transform

    def transform(self: ColorJitter, results: dict[str, Any]) -> dict[str, Any]:
        self.fn_idx = np.random.permutation(4)
        return stock_transform(self, results)

    ColorJitter.adjust_hue, ColorJitter.transform = staticmethod(_adjust_hue), transform
