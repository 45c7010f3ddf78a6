"""The few lines that a user sees before training starts."""

import math

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import get_world_size
from torch import nn

from mmsurg.dotted import lookup
from mmsurg.engine.loaders import divides_batches
from mmsurg.engine.setup import Datasets, warn
from mmsurg.errors import listing
from mmsurg.upstream.mixed_precision import training_dtype


def summarise(cfg: Config, model: nn.Module, datasets: Datasets) -> str:
    """Warns, too, of what would quietly make a poor model."""
    if absent := datasets["train"].absent_classes():
        warn(f"No training sample shows {listing(absent, 30)}, so the model cannot learn them.")
    start = cfg.get("load_from") or lookup(cfg.model, "backbone.pretrained")
    start = start or lookup(cfg.model, "backbone.init_cfg.checkpoint")
    origins = ["pretrained" if start is True else start, *(f"stage {n}" for n in cfg.stages)]
    if not any(origins) and cfg.model.get("freeze_backbone") and cfg.model.get("backbone"):
        warn("The encoder is frozen at random weights. Set model.backbone.pretrained.")

    counts = [(p.numel() / 1e6, p.requires_grad) for p in model.parameters()]
    total, trained = sum(n for n, _ in counts), sum(n for n, trains in counts if trains)
    device = torch.cuda.get_device_name() if get_device() == "cuda" else get_device()
    processes, batch = get_world_size(), cfg.train_dataloader.get("batch_size", 1)
    if lookup(cfg, "train_dataloader.batch_sampler.type") != "GlobalBatchSampler":
        batch *= processes
    shares = math.gcd(batch, processes) if divides_batches(model) else 1
    sharing = "; it does not divide, so processes repeat work" if shares < processes else ""
    mean, std = (lookup(cfg.model, f"data_preprocessor.{name}") for name in ("mean", "std"))
    shrink = datasets["train"].shrink
    crop = ", black borders cropped" if shrink.crop_borders else ""
    lines = [
        *datasets["train"].describe_source(),
        *(dataset.describe() for dataset in datasets.values()),
        f"model: {type(model).__name__}, {total:.3g} M parameters, of which {trained:.3g} M train",
        f"first weights: {listing(filter(None, origins)) or 'random'}",
        f"frames: {shrink.size} pixels{crop}, mean {mean}, std {std}",
        f"device: {device}, {processes} process{'es' if processes > 1 else ''}",
        f"precision: {training_dtype(cfg.optim_wrapper)}",
        f"global batch: {batch}, {batch // shares} in each process{sharing}",
        f"stages: {listing(cfg.stages) or 'none'}",
    ]
    return "\n  ".join(lines)
