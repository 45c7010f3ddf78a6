"""mmengine's launcher and DDP wrapper assume a GPU, and it never ends its process group."""

import gc
import inspect
import sys
import traceback
from datetime import timedelta
from typing import Any

import torch
from mmaction.registry import MODEL_WRAPPERS
from mmengine.model import MMDistributedDataParallel
from torch.nn.parallel import DistributedDataParallel

_HAS_FORWARD_SYNC_BUFFERS = (
    "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
)


def start_gloo(seconds: float | None) -> None:
    """Join the process group on a CPU. mmengine then finds it started and leaves it alone."""
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=seconds or 1800))


def stop_process_group() -> None:
    """For the exit: a gloo thread that outlives the interpreter aborts even a good run."""
    if not torch.distributed.is_initialized():
        return
    # The runner's DDP wrapper keeps the group alive. It is a reference cycle, and after an error
    # the traceback holds it too.
    if last_traceback := getattr(sys, "last_traceback", None):
        if torch.distributed.get_backend() == "nccl":
            # NCCL would wait for collective calls that the other ranks may never finish.
            return
        traceback.clear_frames(last_traceback)
    gc.collect()
    torch.distributed.destroy_process_group()


@MODEL_WRAPPERS.register_module()
class AnyDeviceDataParallel(MMDistributedDataParallel):
    """Drops the `device_ids` that the runner always passes, when the model is on a CPU."""

    def __init__(self, module: torch.nn.Module, **options: Any) -> None:
        if next(module.parameters()).is_cpu:
            options["device_ids"] = None
        # A newer torch renamed this option, and warns about the old name.
        if "broadcast_buffers" in options and _HAS_FORWARD_SYNC_BUFFERS:
            options["forward_sync_buffers"] = options.pop("broadcast_buffers")
        super().__init__(module, **options)
