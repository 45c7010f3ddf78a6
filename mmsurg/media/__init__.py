"""Frames by time from a video or an image folder, and the caches of frames and features."""

from pathlib import Path

from mmsurg.errors import UserError
from mmsurg.media.cache import CachedFrames, fill_caches
from mmsurg.media.feature_cache import CachedFeatures, Encoder, fill_features
from mmsurg.media.frames import Frames
from mmsurg.media.images import ImageFolder
from mmsurg.media.video import VideoFile

__all__ = [
    "CachedFeatures",
    "CachedFrames",
    "Encoder",
    "Frames",
    "ImageFolder",
    "VideoFile",
    "fill_caches",
    "fill_features",
    "open_frames",
]


def open_frames(path: str | Path, *, first_number: int | None = 0, step: int = 1) -> Frames:
    """Open a video file, or a folder of 1 fps images in which `first_number` is second 0.

    With None, the folder must start at 0 or at 1, and that image is second 0. The numbers grow by
    `step` in a second.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"{path}: no such video or image folder. Check the path.")
    return (
        ImageFolder(path, first_number=first_number, step=step)
        if path.is_dir()
        else VideoFile(path)
    )
