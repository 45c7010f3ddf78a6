"""Frames by time from a video or an image folder, and the caches of frames and features."""

from pathlib import Path

from mmsurg.errors import UserError
from mmsurg.media.cache import CachedFrames, fill_caches
from mmsurg.media.feature_cache import CachedFeatures, Encoder, fill_features
from mmsurg.media.frames import Frames, Video
from mmsurg.media.images import ImageFolder, has_images
from mmsurg.media.joined import JoinedVideo, video_files
from mmsurg.media.shrink import Shrink
from mmsurg.media.video import VideoFile


def open_frames(path: str | Path, *, first_number: int | None = 0, step: int = 1) -> Frames:
    """Open a video file, a folder with the parts of one video, or a folder of 1 fps images.

    Image `first_number` is second 0, and the numbers grow by `step` in a second. With None the
    names tell both: they count seconds or the video's frames, from 0 or 1.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"{path}: no such video or image folder. Check the path.")
    if not path.is_dir():
        return VideoFile(path)
    if video_files(path) and not has_images(path):
        return JoinedVideo(path)
    return ImageFolder(path, first_number=first_number, step=step)
