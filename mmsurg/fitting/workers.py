"""Training several small runs at once on a CPU, where more threads hardly speed up one."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, suppress

import torch
from mmengine.device import get_device
from torch.multiprocessing import start_processes

from mmsurg.errors import UserError


def worker_count(jobs: int) -> int:
    # Only forking is quick enough, and asks nothing of the user's script.
    can_fork = sys.platform == "linux" and get_device() == "cpu"
    return min(jobs, torch.get_num_threads()) if can_fork else 1


def run_kept[Result](jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """For jobs that keep their result on disk, and return at once when they are called again.

    Workers do them first. This process then collects the results, and so meets any error itself.
    """
    if (count := worker_count(len(jobs))) > 1:
        start_processes(_work, (jobs, count), count, start_method="fork")
    return [job() for job in jobs]


def _work(index: int, jobs: Sequence[Callable[[], object]], count: int) -> None:
    torch.set_num_threads(1)
    # A forked process cannot even look for a GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # The first worker has the most to do, so its progress stands for all.
    with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere if index else sys.stderr):
        for job in jobs[index::count]:
            with suppress(UserError, OSError):
                job()
