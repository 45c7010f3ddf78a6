"""Where a custom dataset keeps each video's pictures. Each folder is listed once."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from mmsurg.media import has_images, video_files
from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.sources.formats.label_files import video_key
from mmsurg.sources.layout import child, visible

_NUMBERED = re.compile(r"(?:[^\W\d]+[ -]?)?0*(\d+)")


class Names:
    """Finds a video's name in any letter case, and a bare number as 7, 07 or case_7.

    Excel and --cfg-options turn 07 into 7. A number that fits several names finds none.

    Args:
        names: Those to search, as they are spelled.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._by_key = {video_key(name): name for name in names}
        self._by_number: dict[str, list[str]] = {}
        for key, name in self._by_key.items():
            if numbered := _NUMBERED.fullmatch(key):
                self._by_number.setdefault(numbered[1], []).append(name)

    def find(self, text: str) -> str | None:
        if (key := video_key(text)) in self._by_key or not key.isdecimal():
            return self._by_key.get(key)
        same = self._by_number.get(key.lstrip("0") or "0", [])
        same = [name for name in same if video_key(name).isdecimal()] or same
        return same[0] if len(same) == 1 else None


class PictureFolder:
    """A folder of videos, and of folders that each hold one video's parts or images.

    Args:
        path: The folder. If it does not exist, it counts as empty.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, list[Path]] = {}
        for entry in visible(path):
            if entry.suffix.lower() in VIDEO_SUFFIXES or entry.is_dir():
                self.entries.setdefault(video_key(entry.name), []).append(entry)
        self.names = Names(self.entries)

    def video(self, name: str) -> Path:
        """The file or the folder of parts, or else the place where it belongs."""
        found = self.entries.get(video_key(name), [])
        parts = [p for p in found if p.is_dir() and video_files(p) and not has_images(p)]
        # A converted copy is an .mp4, and is the one to use.
        files = [path for path in found if not path.is_dir()]
        files.sort(key=lambda file: VIDEO_SUFFIXES.index(file.suffix.lower()))
        return next(iter(parts + files), self.path / f"{name}.mp4")

    def images(self, name: str) -> Path | None:
        return next(filter(has_images, self.entries.get(video_key(name), [])), None)


class Recordings:
    """The pictures in videos/ and frames/ or, without videos/, beside the label files.

    Args:
        base: The dataset's folder, which holds those two.
    """

    def __init__(self, base: Path) -> None:
        self._base = base
        self._apart: dict[Path, PictureFolder] = {}

    @cached_property
    def frames(self) -> PictureFolder:
        return PictureFolder(child(self._base, "frames"))

    @cached_property
    def _videos(self) -> PictureFolder:
        folder = child(self._base, "videos")
        is_flat = not folder.is_dir() and video_files(self._base)
        return PictureFolder(self._base if is_flat else folder)

    def videos(self, apart: Path | None = None) -> PictureFolder:
        """`apart` is a folder of videos that is kept elsewhere."""
        if apart and apart not in self._apart:
            self._apart[apart] = PictureFolder(apart)
        return self._apart[apart] if apart else self._videos

    def has(self, name: str) -> bool:
        return any(video_key(name) in folder.entries for folder in (self._videos, self.frames))
