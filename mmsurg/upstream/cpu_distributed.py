"""mmengine's launcher and DDP wrapper assume a GPU."""

import atexit
import gc
import sys
import traceback
from datetime import timedelta
from typing import Any

import torch
from mmaction.registry import MODEL_WRAPPERS
from mmengine.model import MMDistributedDataParallel


def start_gloo(seconds: float | None) -> None:
    """Join the process group on a CPU. mmengine then finds it started and leaves it alone."""
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=seconds or 1800))
    atexit.register(_stop_gloo)


def _stop_gloo() -> None:
    """A gloo thread that outlives the interpreter aborts even a run that went well."""
    # The runner's DDP wrapper keeps the group alive. It is a reference cycle, and after an error
    # the traceback holds it too.
    if last_traceback := getattr(sys, "last_traceback", None):
        traceback.clear_frames(last_traceback)
    gc.collect()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@MODEL_WRAPPERS.register_module()
class AnyDeviceDataParallel(MMDistributedDataParallel):
    """Drops the `device_ids` that the runner always passes, when the model is on a CPU."""

    def __init__(self, module: torch.nn.Module, **options: Any) -> None:
        if next(module.parameters()).is_cpu:
            options["device_ids"] = None
        super().__init__(module, **options)
