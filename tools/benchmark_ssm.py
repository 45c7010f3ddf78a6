"""Times HID-SSM's forward and backward pass, and prints one JSON line for each figure."""

import argparse
import json
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import torch
from mmengine.device import get_device
from torch import nn

from mmsurg.apis import load_config, shipped_configs
from mmsurg.models import HIDSSMHead, SSMBlock
from mmsurg.upstream.mixed_precision import has_native_bf16

WIDTH, CLASSES, DEVICE = 768, 7, get_device()
# transformers' default, and the size at which it is quickest on a CPU.
MIXER_CHUNKS = (256, 64)


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def time_block(block: nn.Module, steps: int, bf16: bool, repeats: int) -> float:
    u = torch.randn(1, steps, WIDTH, device=DEVICE, requires_grad=True)

    def work() -> None:
        with torch.autocast(DEVICE, torch.bfloat16, bf16):
            y = block(u)
        y.float().square().mean().backward()

    block.to(DEVICE)
    return median_seconds(work, repeats)


def block_beside_mixer(steps: int, bf16: bool, repeats: int) -> dict[str, float]:
    from transformers.models.mamba2.modeling_mamba2 import Mamba2Config, Mamba2Mixer

    sizes = {"hidden_size": WIDTH, "num_heads": 24, "head_dim": 64, "state_size": 64, "n_groups": 1}
    figures = {"seconds": time_block(SSMBlock(WIDTH), steps, bf16, repeats)}
    for chunk in MIXER_CHUNKS:
        mixer = Mamba2Mixer(Mamba2Config(**sizes, chunk_size=chunk), 0)
        theirs = figures[f"mixer_chunk{chunk}_seconds"] = time_block(mixer, steps, bf16, repeats)
        figures[f"ratio_chunk{chunk}"] = theirs / figures["seconds"]
    return figures


def training_step(method: str, steps: int, bf16: bool, repeats: int) -> dict[str, float]:
    """The shipped Cholec80 head, with Adam, on one video."""
    settings = load_config(shipped_configs() / "hid_ssm" / f"{method}_cholec80.py").model.cls_head
    settings.pop("type")
    head = HIDSSMHead(**settings | {"in_channels": WIDTH, "num_classes": CLASSES}).to(DEVICE)
    optimizer = torch.optim.Adam(head.parameters(), 2e-4, fused=True)
    features = torch.randn(1, steps, WIDTH, device=DEVICE)
    place = torch.arange(steps, device=DEVICE)[None] * CLASSES / steps

    def work() -> None:
        with torch.autocast(DEVICE, torch.bfloat16, bf16):
            losses = head.loss(head(features), {"label": place.long(), "progress": place.frac()})
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    seconds = median_seconds(work, repeats)
    in_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_allocated() if DEVICE == "cuda" else in_memory
    return {"seconds": seconds, "peak_gb": peak / 1e9}


def report(name: str, job: Callable[..., dict[str, float]], **settings: object) -> None:
    # A process of its own, so that the peak memory is this job's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        figures = pool.submit(job, **settings).result()
    rounded = {key: round(value, 3) for key, value in figures.items()}
    print(json.dumps({"job": name, "device": DEVICE, **settings, **rounded}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["block", "length"])
    parser.add_argument("--steps", type=int, nargs="+", help="default: 8192, or 3600 and 36000")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for bf16 in (True, False) if has_native_bf16(DEVICE) else (False,):
        common = {"bf16": bf16, "repeats": args.repeats}
        if args.job == "block":
            for steps in args.steps or [8192]:
                report("block", block_beside_mixer, steps=steps, **common)
            continue
        for method in ("causal", "contextual"):
            for steps in args.steps or [3600, 36000]:
                report("length", training_step, method=method, steps=steps, **common)


if __name__ == "__main__":
    main()
