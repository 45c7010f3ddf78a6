"""What each hand-written part of the ViT gains over the plain way, which it must to be kept."""

import statistics
from argparse import Namespace
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F

from benchmarks import common
from mmsurg.models import SalientVideoViT
from mmsurg.ops import vit_blocks
from mmsurg.ops.heap import keep_free_memory


def _fused_attention(projected: torch.Tensor) -> torch.Tensor:
    mixed = F.scaled_dot_product_attention(*projected.permute(2, 0, 3, 1, 4))
    return mixed.transpose(1, 2).flatten(2)


PLAIN: dict[str, dict[str, Any]] = {
    "attention": {"self_attention": _fused_attention},
    "groups_of_clips": {"_TOKENS_AT_ONCE": 10**9},
}


def kernels(args: Namespace) -> dict[str, float]:
    """How many times as long ViT-S's two passes over 16 clips take on a CPU without each."""
    keep_free_memory()
    vit, clips = SalientVideoViT(), torch.randn(16, 3, 8, 224, 224)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16):
            tokens = vit(clips)
        tokens.features.sum().backward()

    step()
    ratios: dict[str, list[float]] = {name: [] for name in PLAIN}
    for _ in range(args.repeats):
        ours = common.seconds_of(step)
        for name, plain in PLAIN.items():
            with mock.patch.multiple(vit_blocks, **plain):
                ratios[name].append(common.seconds_of(step) / ours)
    return {name: statistics.median(values) for name, values in ratios.items()}
