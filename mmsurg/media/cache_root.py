"""Where the cache is, the small records that are kept there, and which folders are in use."""

import errno
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Literal

from mmsurg.errors import UserError
from mmsurg.files import digest_of, write_text

if sys.platform != "win32":
    import fcntl

RECORDS_VERSION = 1
# Closing a file drops all of a process's locks on it, so each stays open.
_lock_files: dict[Path, int] = {}
_opening = Lock()


def cache_root(root: str | Path | None) -> Path:
    return Path(root or os.environ.get("MMSURG_CACHE") or "~/.cache/mmsurg").expanduser()


def files_state(files: Iterable[Path]) -> dict[str, tuple[int, int, int]]:
    """Changes whenever one of the files does. None of them is read."""
    try:
        stats = {file.name: file.stat() for file in files}
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}. Restore the file.") from error
    # The change time catches a replacement that keeps the size and the modification time.
    return {name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()}


def records_folder(root: str | Path | None) -> Path:
    return cache_root(root) / f"digests-v{RECORDS_VERSION}-{_user()}"


def remembered(
    name: str, compute: Callable[[], str], root: str | Path | None, *, store: bool = True
) -> str:
    """The text of the record `name`. If there is none it is computed and, with `store`, kept."""
    file = records_folder(root) / name
    with suppress(OSError):
        return file.read_text()
    text = compute()
    if store:
        with suppress(OSError):
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            write_text(file, text)
    return text


def keep_while_running(folder: Path) -> None:
    """Keep other processes from pruning a cache folder, until this one ends in any way."""
    # Where this fails, as on a read-only disk, pruning fails too.
    with suppress(OSError):
        _lock(folder, "shared")


@contextmanager
def unless_in_use(folder: Path) -> Iterator[bool]:
    """Yields whether no other process uses the folder. If so, none can start to meanwhile."""
    try:
        _lock(folder, "alone")
    except BlockingIOError, PermissionError:
        yield False
        return
    try:
        yield True
    finally:
        _lock(folder, "release")


def _lock(folder: Path, how: Literal["shared", "alone", "release"]) -> None:
    """Each folder has one byte of a common file, so that a thousand need one descriptor."""
    if sys.platform == "win32":
        raise OSError(errno.ENOLCK, "Windows cannot tell whether a job uses it", str(folder))
    flags = {"shared": fcntl.LOCK_SH, "alone": fcntl.LOCK_EX | fcntl.LOCK_NB}
    file = folder.absolute().with_name(f"in-use-{_user()}.lock")
    with _opening:
        descriptor = _lock_files.get(file)
        if descriptor is None or not os.fstat(descriptor).st_nlink:
            descriptor = _lock_files[file] = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.lockf(descriptor, flags.get(how, fcntl.LOCK_UN), 1, zlib.crc32(folder.name.encode()) >> 1)


def _user() -> str:
    """Folders are private, so users who share a cache each need their own."""
    return digest_of(Path.home())[:8]
