"""Finding a dataset's files in the folders that users really have."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError, listing
from mmsurg.files import digest_of, read_json
from mmsurg.media.video import VIDEO_SUFFIXES


def file_key(name: str) -> str:
    """Equal for the ways in which disks and people spell one file name."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def visible(folder: Path) -> list[Path]:
    """A folder's entries, without those that file managers, Excel and zip tools leave."""
    try:
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
    except PermissionError as error:
        raise UserError(f"{folder}: {error.strerror}. Ask for the right to read it.") from error
    return [entry for entry in entries if not entry.name.startswith((".", "__MACOSX", "~$"))]


def child(folder: Path, name: str) -> Path:
    """`folder / name`, in whatever letter case it exists."""
    if (folder / name).exists():
        return folder / name
    first, _, rest = name.partition("/")
    if rest:
        return child(child(folder, first), rest)
    matches = (entry for entry in visible(folder) if file_key(entry.name) == file_key(name))
    return next(matches, folder / name)


def find_folder(root: Path, name: str) -> Path:
    """`root / name`, looking inside the wrapper folder that unpacking a zip may leave."""
    if (folder := child(root, name)).is_dir():
        return folder
    inner = [folder for entry in visible(root) if (folder := child(entry, name)).is_dir()]
    if len(inner) > 1:
        raise UserError(f"{root} holds several datasets ({listing(inner)}). Name one of them.")
    return inner[0] if inner else root / name


def find_video(folders: Sequence[Path], video_id: str, id_of: Callable[[Path], str]) -> Path:
    """The video file in the first folder that has one, or else the place where it belongs."""
    for folder in folders:
        videos = (file for file in visible(folder) if file.suffix.lower() in VIDEO_SUFFIXES)
        # A converted copy is an .mp4, and is the one to use.
        if found := [file for file in videos if id_of(file) == video_id]:
            return min(found, key=lambda file: VIDEO_SUFFIXES.index(file.suffix.lower()))
    return folders[0] / f"{video_id}.mp4"


def series_of(phantom: Mapping[str, Any]) -> str:
    """Keeps the videos of a phantom with these settings apart from the real ones of their ids."""
    return digest_of([phantom["seed"], phantom["seconds"]])[:12]


def phantom_series(base: Path) -> str | None:
    file = base / "phantom.json"
    return series_of(read_json(file)) if file.is_file() else None


def camma_identity(series: str | None, number: int) -> str:
    """A number means the same operation in Cholec80, CholecT50 and CholecTrack20."""
    return f"{series or 'camma-cholec'}/{number}"
