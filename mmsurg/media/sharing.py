"""Filling caches from many threads and processes, none of which need know of the others."""

import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from mmsurg.errors import UserError
from mmsurg.media.cache_root import keep_while_running


def share[Job](
    jobs: Sequence[Job], work: Callable[[Job, bool], bool], stop: Event | None = None
) -> None:
    """Call `work(job, wait)`, which says whether the job is done, until all of them are.

    First nobody waits, so processes take different jobs. `stop` is set if this one gives up.
    """
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 8)) as pool:
        try:
            done = list(pool.map(work, jobs, [False] * len(jobs)))
        except BaseException:
            if stop is not None:
                stop.set()
            raise
    for job, was_done in zip(jobs, done, strict=True):
        if not was_done:
            work(job, True)


def write_in(folder: Path, write: Callable[[], None], *, wait: bool) -> bool:
    """Call `write` with the folder locked. False if another process has it and `wait` is off."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        keep_while_running(folder)
        folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(folder / "lock", timeout=-1 if wait else 0, mode=0o600):
            for leftover in folder.glob(".*"):  # from a process that was killed
                leftover.unlink()
            write()
    except Timeout:
        return False
    except OSError as error:
        raise UserError(
            f"{folder}: cannot write the cache ({error.strerror}). "
            "Make room, or set MMSURG_CACHE to a folder that you can write to, and run this again."
        ) from error
    return True


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner can read."""
    return os.open(path, flags, 0o600)


def require_space(root: Path, needed: float) -> None:
    existing = next(folder for folder in (root, *root.absolute().parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    if needed > free:
        raise UserError(
            f"{root}: the cache needs about {needed / 1e9:.2f} GB and {free / 1e9:.2f} GB "
            "are free. Make room, or set MMSURG_CACHE to a larger disk."
        )
