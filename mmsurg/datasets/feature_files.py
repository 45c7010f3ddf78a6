"""A folder of `<id>.npy` files with one row of features a second: a user's own, or exported."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.errors import UserError
from mmsurg.files import read_json, write_array
from mmsurg.output_folder import OutputFolder
from mmsurg.sources import Source
from mmsurg.sources.layout import visible
from mmsurg.sources.pictures import END_TOLERANCE_SECONDS

FORMAT_VERSION = 1
ABOUT_FILE = "features.json"


class FeatureFile:
    """Row t is second t. A row that is all NaN is a second without a frame.

    Args:
        path: A `.npy` file of [seconds, channels] or, as in MS-TCN's files, its transpose.
        seconds: The length to expect, if it is known. It tells the two layouts apart.
        channels: The width that the file must have, if it is known. It does so too.
    """

    kind = "features"

    def __init__(self, path: Path, *, seconds: int = 0, channels: int = 0) -> None:
        self.path = path
        rows, columns = self._open().shape

        def fits(length: int, width: int) -> bool:
            is_long_enough = abs(length - (seconds or length)) <= END_TOLERANCE_SECONDS
            return is_long_enough and channels in (0, width)

        self._is_transposed = fits(columns, rows) and not fits(rows, columns)
        self.duration, self.channels = (columns, rows) if self._is_transposed else (rows, columns)
        self.require_channels(channels or self.channels)
        features = np.asarray(self._all(), np.float32)
        is_absent = np.isnan(features).all(1)
        if (wrong := np.flatnonzero(~np.isfinite(features).all(1) & ~is_absent)).size:
            raise UserError(f"{path}: row {wrong[0]} has NaN or infinite values. Extract it again.")
        self._seconds = np.flatnonzero(~is_absent)
        if not self._seconds.size:
            raise UserError(f"{path}: every row is NaN. Extract it again.")

    def require_channels(self, count: int) -> None:
        if self.channels != count:
            raise UserError(
                f"{self.path} has {self.channels} channels, and the model takes {count}. Give "
                "features of one kind, in training and afterwards."
            )

    def seconds(self) -> np.ndarray:
        return self._seconds

    def files(self) -> list[Path]:
        return [self.path]

    def read(self, steps: np.ndarray | slice = slice(None)) -> np.ndarray:
        """float32 [len(seconds), channels], or those `steps` of it."""
        return np.asarray(self._all()[self._seconds[steps]], np.float32)

    def _all(self) -> np.ndarray:
        return self._open().T if self._is_transposed else self._open()

    def _open(self) -> np.ndarray:
        advice = "Save one array of numbers, [seconds, channels], with numpy.save."
        try:
            array = np.load(self.path, mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise UserError(f"{self.path}: not a whole .npy file of numbers. {advice}") from error
        if not isinstance(array, np.ndarray):
            raise UserError(f"{self.path}: holds several arrays. {advice}")
        if array.ndim != 2 or array.dtype.kind not in "fiub" or not array.size:
            raise UserError(f"{self.path}: holds {array.dtype} {list(array.shape)}. {advice}")
        return array


def find_feature_files(folder: Path, source: Source) -> dict[str, Path]:
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder of features. Correct data.features.")
    files: dict[str, Path] = {}
    for file in (file for file in visible(folder) if file.suffix.lower() == ".npy"):
        if (other := files.setdefault(source.normalise_id(file.stem), file)) != file:
            raise UserError(f"{other} and {file} are for the same video. Remove one.")
    return files


def feature_channels(folder: Path, source: Source) -> int:
    for video_id, file in find_feature_files(folder, source).items():
        if video_id in source.label_files:
            return FeatureFile(file, seconds=source.read(video_id).seconds).channels
    example = next(iter(source.label_files))
    raise UserError(f"{folder}: no features for any video. Name the files like {example}.npy.")


def read_about(folder: Path) -> dict[str, Any] | None:
    """What `mmsurg extract` says of the encoder, if it wrote the folder."""
    if not (folder / ABOUT_FILE).is_file():
        return None
    about = read_json(folder / ABOUT_FILE)
    if not isinstance(about, dict) or "encoder" not in about:
        return None
    if about["format"] > FORMAT_VERSION:
        raise UserError(f"{folder} was written in a newer format. Upgrade mmsurg.")
    return about


def claim_folder(out: OutputFolder, about: Mapping[str, Any], ids: Iterable[str]) -> None:
    """Start an export, unless that would overwrite or mix with other features."""
    folder = out.path
    earlier = {"encoder": None, "weights": about["weights"]} | (read_about(folder) or {})
    if any(folder.glob("*.npy")) and any(earlier[k] != about[k] for k in ("encoder", "weights")):
        raise UserError(f"{folder} holds features of another encoder. Name a new folder (--out).")
    out.require_free([ABOUT_FILE, *(f"{video_id}.npy" for video_id in ids)])
    out.write_json(ABOUT_FILE, {"format": FORMAT_VERSION, **about})


def by_second(seconds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows` placed at their `seconds`, with NaN between them."""
    spread = np.full((seconds[-1] + 1, *rows.shape[1:]), np.nan, np.float32)
    spread[seconds] = rows
    return spread


def write_feature_file(path: Path, seconds: np.ndarray, features: np.ndarray) -> None:
    write_array(path, by_second(seconds, features))
