"""Work that one process does for all, so that nodes need no shared disk."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from mmengine import Config
from mmengine.dist import broadcast_object_list, init_dist, is_distributed, is_main_process
from mmengine.logging import print_log

from mmsurg.errors import UserError
from mmsurg.upstream.cpu_distributed import start_gloo_without_gpu

Result = TypeVar("Result")


def join_ranks(cfg: Config) -> None:
    """Start the config's launcher, for work that comes before any runner."""
    launcher = cfg.get("launcher", "none")
    settings = (cfg.get("env_cfg") or {}).get("dist_cfg", {})
    start_gloo_without_gpu(launcher, settings)
    if launcher != "none" and not is_distributed():
        init_dist(launcher, **settings)


def on_main(work: Callable[[], Result]) -> Result:
    """Run `work` on rank 0. Every rank gets its result, or its UserError."""
    outcome: list[Any] = [None, None]
    if is_main_process():
        try:
            outcome[0] = work()
        except UserError as error:
            outcome[1] = error
    broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


@contextmanager
def holding(file: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold the lock `file`, after any other run that has it. Without `wait`, say if it is held."""
    lock, folder = FileLock(file), file.parent

    def try_lock() -> bool:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return bool(lock.acquire(timeout=0))
        except Timeout:
            return False

    is_held = on_main(try_lock)
    if wait and not is_held:
        print_log(f"Waiting for another run that is working in {folder}.", logger="current")
        # Polling, because a long wait inside a collective call would time out.
        while not on_main(try_lock):
            time.sleep(2)
    try:
        yield wait or is_held
    finally:
        lock.release()
