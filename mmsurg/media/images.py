"""A folder of numbered images, one a second."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps

from mmsurg.errors import UserError, listing
from mmsurg.media.frames import MICROSECONDS, Frames, to_microseconds
from mmsurg.media.video import VIDEO_SUFFIXES

# Best first: users who convert frames often leave the originals beside the copies.
SUFFIXES = ("png", "bmp", "tif", "tiff", "webp", "jpg", "jpeg")
_MOST_STILLS = 100
_FRAME_RATES = (24, 25, 30, 50, 60)
IMAGE_NAME = re.compile(rf"(?!\.)(.*?)(\d+)\.({'|'.join(SUFFIXES)})", re.IGNORECASE)


def has_images(folder: Path) -> bool:
    """More than the few stills that a recorder saves beside its videos."""
    names = os.listdir(folder) if folder.is_dir() else []
    videos = sum(Path(name).suffix.lower() in VIDEO_SUFFIXES for name in names)
    return sum(bool(IMAGE_NAME.fullmatch(name)) for name in names) > _MOST_STILLS * bool(videos)


class ImageFolder(Frames):
    """Image number `first_number + step * t` stands for second t, and for no longer."""

    kind = "images"

    def __init__(self, path: Path, *, first_number: int | None = 0, step: int = 1) -> None:
        self.path = path
        matches = [match for name in os.listdir(path) if (match := IMAGE_NAME.fullmatch(name))]
        if first_number is None:
            first_number, step = _numbering(path, sorted({int(match[2]) for match in matches}))
        self.first_number, self.step, self.rate = first_number, step, step
        matches = [match for match in matches if (int(match[2]) - first_number) % step == 0]
        by_second: dict[int, re.Match[str]] = {}
        for match in sorted(matches, key=lambda match: SUFFIXES.index(match[3].lower())):
            kept = by_second.setdefault((int(match[2]) - first_number) // step, match)
            if kept.group(1, 2) != match.group(1, 2):
                raise UserError(
                    f"{path}: {kept[0]} and {match[0]} both claim to be image {int(match[2])}. "
                    "Keep one recording in a folder, with the number last in each name."
                )
        self._names = {second: by_second[second][0] for second in sorted(by_second) if second >= 0}
        if not self._names:
            raise UserError(f"{path}: no numbered images, such as 000000.png. Put them there.")
        self.set_duration(max(self._names) + 1)
        self._seconds = np.array(list(self._names))

    def has(self, times: ArrayLike) -> np.ndarray:
        return np.isin(to_microseconds(times) // MICROSECONDS, self._seconds)

    def scan(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for second in (to_microseconds(times) // MICROSECONDS).tolist():
            yield (
                self.first_number + self.step * second,
                _read_image(self.path / self._names[second]),
            )

    def files(self) -> list[Path]:
        return [self.path / name for name in self._names.values()]

    def is_read_as_in_0_3(self) -> bool:
        return not any(map(_is_stored_turned, self.files()))

    def verify(self) -> list[str]:
        problems = []
        for file in self.files():
            try:
                _read_image(file)
            except UserError as error:
                problems.append(str(error))
        return problems


def _numbering(path: Path, numbers: list[int]) -> tuple[int, int]:
    """Second 0's number and the step, for images that are numbered by second or by video frame."""
    first, gaps = min(numbers, default=0), [b - a for a, b in pairwise(numbers)]
    step = min(gaps, default=1)
    if step > 1 and (step not in _FRAME_RATES or any(gap % step for gap in gaps)):
        odd = next((place for place, gap in enumerate(gaps) if gap != gaps[0]), 0)
        raise UserError(
            f"{path}: the images are numbered {listing(numbers[max(odd - 1, 0) :], 4)}, which "
            "does not say how many numbers make a second. Number them by second, from 0, or give "
            "the video."
        )
    if step == 1 and 41 in gaps and all(number % 100 < 60 for number in numbers):
        raise UserError(
            f"{path}: the numbers jump from 59 to 100, as a clock's do. Number the images by "
            "second, from 0, or give the video."
        )
    if (start := first % step if step > 1 else first) > 1:
        raise UserError(
            f"{path}: the images start at {first}, so second 0 could be number 0 or 1. Restore the "
            "first image."
        )
    return start, step


def _is_stored_turned(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            # A PNG's own method would decode it, to look for tags behind the pixels.
            return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) != 1
    except OSError, SyntaxError:
        return True


def _read_image(path: Path) -> np.ndarray:
    # Pillow refuses a cut-off JPEG, which OpenCV would fill with grey.
    try:
        with Image.open(path) as image:
            # Cameras store a picture as the sensor saw it, and note how to turn it.
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # Converting would cut 16 bits off at 255.
                return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
            return np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError) as error:
        raise UserError(
            f"{path}: cannot be read as an image ({error}). Copy it again, or delete it to "
            "leave that second out."
        ) from error
