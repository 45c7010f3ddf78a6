"""Fitting a config's data loaders to this machine. Results do not depend on these choices."""

import os
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from torch import nn

from mmsurg.datasets import SurgeryDataset
from mmsurg.errors import UserError


def learns_batch_statistics(model: nn.Module) -> bool:
    return any(
        isinstance(m, nn.modules.batchnorm._BatchNorm) and m.training for m in model.modules()
    )


def divides_batches(model: nn.Module) -> bool:
    """Batch norm must see the whole batch. Only GPUs can pool its statistics across processes."""
    return get_device() == "cuda" or not learns_batch_statistics(model)


def loader_settings(
    cfg: Config, loop: str, dataset: SurgeryDataset, divide: bool = True
) -> dict[str, Any]:
    settings = cfg[f"{loop}_dataloader"].to_dict() | {"dataset": dataset}
    if "global_batch_size" in settings:
        raise UserError(f"Only training has a global batch. Set {loop}_dataloader.batch_size.")
    if "augment" in settings:
        raise UserError(f"Only training is augmented. Remove {loop}_dataloader.augment.")
    if settings.get("batch_sampler") == {"type": "GlobalBatchSampler"}:
        settings["batch_sampler"]["divide"] = divide
    # Slurm gives each task cores of its own, and torchrun does not.
    spare = (os.process_cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1
    settings["num_workers"] = max(min(settings.get("num_workers", 0), spare), 0)
    settings.setdefault("persistent_workers", True)
    if settings["num_workers"] == 0:
        settings |= {"persistent_workers": False, "prefetch_factor": None}
    settings.setdefault("pin_memory", torch.cuda.is_available())
    return settings
