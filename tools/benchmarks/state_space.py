"""A training step of HID-SSM's shipped Cholec80 heads, on one video."""

import sys
from argparse import Namespace

import torch
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmengine import DefaultScope
from mmengine.optim import build_optim_wrapper
from mmengine.structures import BaseDataElement

from benchmarks import common
from mmsurg.apis import load_config, shipped_configs
from mmsurg.ops.heap import keep_free_memory

WIDTH, CLASSES = 768, 7


def ssm(args: Namespace, method: str = "causal") -> float:
    """Seconds of video a second."""
    if args.scan == "torch":
        sys.modules["mamba_ssm"] = None  # type: ignore[assignment]
    # As the runner does.
    keep_free_memory()
    options = {
        "model.backbone": None,
        "model.cls_head.in_channels": WIDTH,
        "model.cls_head.num_classes": CLASSES,
        "optim_wrapper.dtype": common.PRECISIONS[args.precision],
    }
    cfg = load_config(shipped_configs() / "hid_ssm" / f"{method}_cholec80.py", options)
    del cfg.model.from_stage
    with DefaultScope.overwrite_default_scope("mmaction"):
        model = MODELS.build(cfg.model).to(common.device())
        optimizer = build_optim_wrapper(model, cfg.optim_wrapper)
    place, sample = torch.arange(args.steps) * CLASSES / args.steps, ActionDataSample()
    sample.truth = BaseDataElement(label=place.long(), progress=place.frac())
    batch = {"inputs": [torch.randn(args.steps, WIDTH)], "data_samples": [sample]}
    return common.median_rate(lambda: model.train_step(batch, optimizer), args.steps, args.repeats)


def contextual(args: Namespace) -> float:
    return ssm(args, "contextual")
