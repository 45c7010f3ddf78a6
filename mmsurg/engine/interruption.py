"""Stopping in the middle of an epoch, and resuming from there."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import all_reduce, is_distributed
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmsurg.distributed.batches import GlobalBatchSampler

_told_to_stop = threading.Event()


@contextmanager
def noting_sigterm() -> Iterator[None]:
    """Inside, SIGTERM only makes `is_told_to_stop` true, so that a step can end and be saved."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: _told_to_stop.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
        _told_to_stop.clear()


def is_told_to_stop() -> bool:
    """The same on every rank, whichever of them got the signal first."""
    if not is_distributed():
        return _told_to_stop.is_set()
    all_reduce(flag := torch.tensor(int(_told_to_stop.is_set())), "max")
    return bool(flag)


def updates_between_stop_checks() -> int:
    """Asking the other ranks over NCCL waits for the GPU, whose steps are short."""
    return 10 if is_distributed() and get_device() == "cuda" else 1


def shield_workers(loader: DataLoader) -> None:
    """Slurm and torchrun signal the loader's workers too, whose death would end the step."""
    loader.worker_init_fn = partial(_start_worker, loader.worker_init_fn)


def _start_worker(usual: Callable[[int], None] | None, worker: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if usual is not None:
        usual(worker)


def samples_in_step(runner: Runner) -> int:
    batches = runner.train_dataloader.batch_sampler
    return batches.batch_size * (
        1 if isinstance(batches, GlobalBatchSampler) else runner.world_size
    )


def skip_steps(runner: Runner, steps: int) -> None:
    """Leave out the first steps of the current epoch, without loading their samples."""
    batches = runner.train_dataloader.batch_sampler
    batches.sampler = _SkippingSampler(batches.sampler, steps * batches.batch_size, runner)


class _SkippingSampler:
    def __init__(self, sampler: Any, skipped: int, runner: Runner) -> None:
        self.sampler, self.skipped, self.runner, self.epoch = sampler, skipped, runner, runner.epoch

    def __iter__(self) -> Iterator[Any]:
        return islice(self.sampler, self.skipped * (self.runner.epoch == self.epoch), None)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.sampler)
