"""Joining the ranks, and work that one does for all, so that nodes need no shared disk."""

import atexit
import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any

from filelock import FileLock, Timeout
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import (
    broadcast_object_list,
    get_dist_info,
    init_dist,
    is_distributed,
    is_main_process,
)
from mmengine.logging import print_log

from mmsurg.distributed.gpus import require_usable_gpu, select_gpu
from mmsurg.distributed.peers import Peers
from mmsurg.errors import UserError
from mmsurg.upstream.cpu_distributed import start_gloo, stop_process_group
from mmsurg.upstream.slurm_port import set_rank_variables

_SET_BY = {"pytorch": ("RANK", "WORLD_SIZE"), "slurm": ("SLURM_PROCID", "SLURM_NTASKS")}
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_peers: Peers | None = None


def join_ranks(cfg: Config) -> None:
    """Start the config's launcher, unless that is done, and check this process's GPU."""
    launcher = cfg.get("launcher", "none")
    if launcher != "none" and not is_distributed():
        _start_process_group(launcher, dict((cfg.get("env_cfg") or {}).get("dist_cfg", {})))
    require_usable_gpu()


def _start_process_group(launcher: str, settings: dict[str, Any]) -> None:
    global _peers
    report_errors()
    if absent := [name for name in _SET_BY.get(launcher, ()) if name not in os.environ]:
        starter = "srun" if launcher == "slurm" else "torchrun or tools/dist_train.sh"
        raise UserError(f"{absent[0]} is not set. Start --launcher {launcher} with {starter}.")
    if launcher == "slurm":
        set_rank_variables(settings.pop("port", None))
    if launcher not in _SET_BY:
        init_dist(launcher, **settings)
    elif get_device() == "cpu":
        start_gloo(settings.get("timeout"))
    else:
        if get_device() == "cuda":
            select_gpu(launcher)
        # Slurm's tasks now have torchrun's variables.
        init_dist("pytorch", **settings)
    atexit.register(stop_process_group)
    _peers = Peers(*get_dist_info())


def report_errors() -> None:
    """From now on an uncaught error stops the other ranks. A user's mistake has no traceback."""

    def report(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        is_plain = isinstance(error, UserError) or getattr(error, "errno", None) in _DISK_FULL
        if is_plain:
            print(f"Error: {error}", file=sys.stderr)
        else:
            sys.__excepthook__(kind, error, trace)
        stop_others(str(error) if is_plain else f"{kind.__name__}: {error}")

    sys.excepthook = report


def stop_others(message: str) -> None:
    if _peers is not None:
        _peers.fail(message)


def wait_for_all() -> None:
    """After work that may take one rank hours longer than another."""
    if _peers is not None:
        _peers.meet()


def on_main[Result](work: Callable[[], Result]) -> Result:
    """Run `work` on rank 0. Every rank gets its result, or its UserError."""
    outcome: list[Any] = [None, None]
    if is_main_process():
        try:
            outcome[0] = work()
        except UserError as error:
            outcome[1] = error
    wait_for_all()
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
