"""RandAugment with torchvision's operations and strengths, at OpenCV's speed.

torchvision's own operation is run once on a ramp or an index image, which gives a table or a
pixel map for all later frames. Those that depend on the picture are written with OpenCV.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

import cv2
import numpy as np
import torch
from mmaction.registry import TRANSFORMS
from mmcv.transforms import BaseTransform
from torch import Tensor

from mmsurg.errors import UserError, listing

TOP_LEVEL = 10
_GREY = np.array([0.2989, 0.587, 0.114])
_RAMP = np.arange(256)
_BLUR = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
_UNCHANGED = np.pad([[1.0]], 1)


def _torchvision() -> Any:
    # A second of start-up that only training need pay.
    return import_module("torchvision.transforms.v2.functional")


def _shear(image: Tensor, x: float, y: float) -> Tensor:
    angles = [math.degrees(math.atan(0.3 * amount)) for amount in (x, y)]
    return _torchvision().affine(image, 0.0, [0, 0], 1.0, angles, center=[0, 0])


def _translate(image: Tensor, x: float, y: float) -> Tensor:
    shift = [int(150 / 331 * x * image.shape[-1]), int(150 / 331 * y * image.shape[-2])]
    return _torchvision().affine(image, 0.0, shift, 1.0, [0.0, 0.0])


def _factor(strength: float) -> float:
    return 1 + 0.9 * strength


# Each takes a strength from -1 to 1.
_MOVES: dict[str, Callable[[Tensor, float], Tensor]] = {
    "ShearX": lambda image, strength: _shear(image, strength, 0),
    "ShearY": lambda image, strength: _shear(image, 0, strength),
    "TranslateX": lambda image, strength: _translate(image, strength, 0),
    "TranslateY": lambda image, strength: _translate(image, 0, strength),
    "Rotate": lambda image, strength: _torchvision().rotate(image, 30 * strength),
}
_TONES: dict[str, Callable[[Tensor, float], Tensor]] = {
    "Brightness": lambda image, strength: _torchvision().adjust_brightness(
        image, _factor(strength)
    ),
    "Posterize": lambda image, strength: _torchvision().posterize(
        image, round(8 - 4 * abs(strength))
    ),
    "Solarize": lambda image, strength: _torchvision().solarize(image, 255 * (1 - abs(strength))),
}


@lru_cache
def _pixel_map(name: str, strength: float, height: int, width: int) -> np.ndarray:
    """Where each pixel comes from: int16 [H, W, 2] of (x, y), with -1 for outside."""
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    moved = _MOVES[name](torch.stack([x, y]) + 1.0, strength) - 1
    return moved.permute(1, 2, 0).contiguous().to(torch.int16).numpy()


@lru_cache
def _tone_table(name: str, strength: float) -> np.ndarray:
    return _TONES[name](torch.arange(256, dtype=torch.uint8).view(1, 1, -1), strength).numpy()[0]


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return values.clip(0, 255).astype(np.uint8)


def _color(frame: np.ndarray, strength: float) -> np.ndarray:
    factor = _factor(strength)
    return cv2.transform(frame, factor * np.eye(3) + (1 - factor) * _GREY)


def _contrast(frame: np.ndarray, strength: float) -> np.ndarray:
    factor, grey = _factor(strength), _GREY @ cv2.mean(frame)[:3]
    return cv2.LUT(frame, _to_bytes(factor * _RAMP + (1 - factor) * grey))


def _sharpness(frame: np.ndarray, strength: float) -> np.ndarray:
    factor, result = _factor(strength), frame.copy()
    kernel = factor * _UNCHANGED + (1 - factor) * _BLUR
    result[1:-1, 1:-1] = cv2.filter2D(frame, -1, kernel)[1:-1, 1:-1]
    return result


def _auto_contrast(frame: np.ndarray, _: float) -> np.ndarray:
    def stretch(plane: np.ndarray) -> np.ndarray:
        is_flat = plane.min() == plane.max()
        return plane if is_flat else cv2.normalize(plane, None, 0, 255, cv2.NORM_MINMAX)

    return cv2.merge([stretch(plane) for plane in cv2.split(frame)])


def _equalize(frame: np.ndarray, _: float) -> np.ndarray:
    def equalize(plane: np.ndarray) -> np.ndarray:
        counts = cv2.calcHist([plane], [0], None, [256], [0, 256]).ravel().astype(int)
        step = (plane.size - counts[counts > 0][-1]) // 255
        darker = counts.cumsum() - counts
        return cv2.LUT(plane, _to_bytes((darker + step // 2) // step)) if step else plane

    return cv2.merge([equalize(plane) for plane in cv2.split(frame)])


# Statistics are taken frame by frame, so the future clip leaves no trace in the current one.
_ADAPTIVE: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "Color": _color,
    "Contrast": _contrast,
    "Sharpness": _sharpness,
    "AutoContrast": _auto_contrast,
    "Equalize": _equalize,
}
OPERATIONS = (*_MOVES, *_TONES, *_ADAPTIVE)


def apply_operation(frame: np.ndarray, name: str, strength: float) -> np.ndarray:
    """One operation on a uint8 RGB frame [H, W, 3], at a strength from -1 to 1."""
    if name in _MOVES:
        pixel_map = _pixel_map(name, strength, *frame.shape[:2])
        return cv2.remap(frame, pixel_map, None, cv2.INTER_NEAREST)
    if name in _TONES:
        return cv2.LUT(frame, _tone_table(name, strength))
    return _ADAPTIVE[name](frame, strength)


@TRANSFORMS.register_module()
class ClipRandAugment(BaseTransform):
    """RandAugment with one draw for all frames of a sample. Needs and changes `imgs`."""

    def __init__(
        self,
        *,
        num_ops: int = 4,
        probability: float = 0.5,
        level: float = 7,
        operations: Sequence[str] = OPERATIONS,
    ) -> None:
        if not 0 <= level <= TOP_LEVEL:
            raise UserError(f"ClipRandAugment's level must be from 0 to {TOP_LEVEL}, not {level}.")
        if unknown := set(operations) - set(OPERATIONS):
            raise UserError(f"No operation {listing(unknown)}. Use {listing(OPERATIONS, 20)}.")
        self.num_ops, self.probability, self.level = num_ops, probability, level
        self.operations = list(operations)
        # Now, so that the loader's workers do not each import it.
        _torchvision()

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        count = np.random.binomial(self.num_ops, self.probability)
        names = np.random.choice(self.operations, count).tolist()
        strengths = (np.random.choice([-1, 1], count) * self.level / TOP_LEVEL).tolist()
        frames = list(results["imgs"])
        for index in range(len(frames)):
            for name, strength in zip(names, strengths, strict=True):
                frames[index] = apply_operation(frames[index], name, strength)
        results["imgs"] = frames
        return results
