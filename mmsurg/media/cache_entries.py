"""Listing the cache's folders, and deleting them."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from mmsurg.errors import UserError
from mmsurg.media import open_frames
from mmsurg.media.cache_owner import SOURCE_FILE, CacheOwner
from mmsurg.media.cache_root import records_folder, unless_in_use

State = Literal["current", "gone", "changed", "outdated", "unknown"]
# No run will read these again.
STALE: tuple[State, ...] = ("gone", "changed", "outdated")

_FOLDER = re.compile(r"(?:frames-v[12]-(\d+)(-cropped)?|features-v[12])-[0-9a-f]{24}")
# A file that is still being written has a hidden prefix.
_PARTIAL = r"(\.[0-9a-f]{8}\.)?"
_FILE = re.compile(rf"{_PARTIAL}([0-9a-f]{{32}}\.(bin|npy)|\d{{6}}\.npy|source\.json)|lock")
_RECORD = re.compile(rf"{_PARTIAL}[0-9a-f]{{24}}\.(bytes|pixels|rgb|timeline|key|same)")


@dataclass(frozen=True)
class CacheEntry:
    """One recording's frames at one size, or its features from one encoder.

    Args:
        folder: Its folder in the cache.
        holds: In words, such as "frames, 256 px" or "features".
        source: Where the recording lies, if that is known.
        opened_as: The path, perhaps a link, that led to the recording.
        state: Whether it still fits the recording. No run reads one in `STALE` again.
        size: In bytes.
        last_used: In seconds since the epoch.
    """

    folder: Path
    holds: str
    source: Path | None
    opened_as: Path | None
    state: State
    size: int
    last_used: float


def list_entries(root: Path) -> list[CacheEntry]:
    """This user's folders, the least recently used first. Nothing else in `root` is looked at."""

    @cache
    def key_now(path: str, first_number: int, step: int) -> str:
        return CacheOwner(open_frames(path, first_number=first_number, step=step), root).key

    def state_of(path: Path, key: str, numbering: tuple[int, int]) -> State:
        try:
            if not path.exists():
                return "gone"
            return "current" if key_now(str(path), *numbering) == key else "changed"
        except UserError, OSError:
            return "changed" if os.access(path, os.R_OK) else "unknown"

    def source_of(folder: Path) -> tuple[Path | None, Path | None, State]:
        try:
            about = json.loads((folder / SOURCE_FILE).read_bytes())
            path, opened_as = Path(about["path"]), Path(about.get("opened_as", about["path"]))
            key, numbering = about["key"], (about["first_number"], about["step"])
        except OSError, ValueError, KeyError, TypeError:
            return None, None, "unknown"
        if about.get("outdated"):
            return path, opened_as, "outdated"
        # The key covers a file's name, and a link to it may have another.
        if opened_as != path and state_of(opened_as, key, numbering) == "current":
            return path, opened_as, "current"
        return path, opened_as, state_of(path, key, numbering)

    entries = []
    for folder in sorted(root.iterdir()) if root.is_dir() else ():
        # Another process may be pruning too.
        with suppress(FileNotFoundError):
            if not (name := _FOLDER.fullmatch(folder.name)) or not _is_own_folder(folder):
                continue
            if stats := [file.stat() for file in _own_files(folder, _FILE)]:
                holds = f"frames, {name[1]} px" if name[1] else "features"
                holds += ", cropped" if name[2] else ""
                size, used = sum(s.st_size for s in stats), max(s.st_mtime for s in stats)
                entries.append(CacheEntry(folder, holds, *source_of(folder), size, used))
    return sorted(entries, key=lambda entry: entry.last_used)


def delete_entry(entry: CacheEntry) -> bool:
    """Delete the files that mmsurg wrote there. Returns False if a running job uses them."""
    folder = entry.folder
    with unless_in_use(folder) as is_free, suppress(FileNotFoundError):
        if not is_free:
            return False
        try:
            # Release 0.3 only locks a folder while it fills it.
            with FileLock(folder / "lock", timeout=0, mode=0o600):
                # The source's name goes last, so that a prune that is stopped can be repeated.
                for file in sorted(_own_files(folder, _FILE), key=lambda f: f.name == SOURCE_FILE):
                    file.unlink()
        except Timeout:
            return False
        _remove_if_empty(folder)
    return True


def delete_records(root: Path) -> None:
    """The digests and timestamps, which hold no picture and no name, and are made again."""
    if (folder := records_folder(root)).is_dir() and _is_own_folder(folder):
        for file in _own_files(folder, _RECORD):
            file.unlink(missing_ok=True)
        _remove_if_empty(folder)


def _is_own_folder(folder: Path) -> bool:
    if folder.is_symlink() or not folder.is_dir():
        return False
    return not hasattr(os, "getuid") or folder.stat().st_uid == os.getuid()


def _own_files(folder: Path, names: re.Pattern[str]) -> list[Path]:
    files = (file for file in folder.iterdir() if names.fullmatch(file.name))
    return [file for file in files if file.is_file() and not file.is_symlink()]


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
