"""Times the full-size causal HID-SSM on new video, and prints one JSON line for each figure."""

import argparse
import json
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np
import torch

from mmsurg.apis import Predictor, load_config, predict_files, shipped_configs, train
from mmsurg.media import open_frames
from mmsurg.media.shrink import as_cached
from mmsurg.phantom import write_phantom
from mmsurg.phantom.pictures import write_video
from mmsurg.phantom.scene import Scene
from mmsurg.phantom.script import write_lookalike_script

SWIN = "swin_tiny_patch4_window7_224"


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def drawn(seconds: int, height: int) -> Scene:
    rng = np.random.default_rng(0)
    script = write_lookalike_script(rng, seconds)
    return Scene(script, rng, width=round(height * 8 / 9) * 2, height=height, cues=True)


def full_size_checkpoint(folder: Path) -> Path:
    """One epoch on a very small phantom, from random weights. Their values do not affect speed."""
    write_phantom("cholec80", folder / "data", videos=3, seconds=20, height=16, mp4=False)
    options = {
        "data.root": str(folder / "data"),
        "data.cache": str(folder / "cache"),
        "model.backbone.pretrained": None,
        "train_cfg.max_epochs": 1,
        "work_dir": str(folder / "run"),
        "stages_dir": str(folder / "stages"),
    }
    return train(load_config(shipped_configs() / "hid_ssm/causal_cholec80.py", options), quiet=True)


def _constant(features: np.ndarray, frames: np.ndarray) -> np.ndarray:
    return features


def stream(checkpoint: Path, clip: Path, dtype: str | None) -> dict[str, object]:
    """A pushed frame beside the encoder alone, at minute 1 and at hour 3, taking turns."""
    predictor, frames = (
        Predictor.from_checkpoint(checkpoint, dtype=dtype),
        open_frames(clip).at(range(30)),
    )
    live, small = predictor.stream(), as_cached(frames[0], predictor.size)[None, None]
    figures: dict[str, object] = {"dtype": predictor.dtype}
    for name, second in (("minute_1", 60), ("hour_3", 3 * 3600)):
        # The hours between go by with the encoder's last answer, which spares only its time.
        with mock.patch.object(predictor, "encode", partial(_constant, predictor.encode(small))):
            while (live.time or 0) < second:
                live.push(small[0, 0])
        pairs = [
            (seconds_of(partial(live.push, f)), seconds_of(partial(predictor.encode, small)))
            for f in (*frames, *frames, *frames)
        ]
        pushed, alone = map(statistics.median, zip(*pairs, strict=True))
        figures |= {f"{name}_ms": 1e3 * pushed, f"{name}_encoder_ms": 1e3 * alone}
        figures[f"{name}_ratio"] = pushed / alone
    return figures


def whole_clip(checkpoint: Path, clip: Path, dtype: str | None) -> dict[str, object]:
    """Seconds of video a second, with all output files, beside decord and timm's features alone."""
    import decord
    import timm

    predictor, swin = (
        Predictor.from_checkpoint(checkpoint, dtype=dtype),
        timm.create_model(SWIN, num_classes=0),
    )
    swin.eval().to(predictor.device)

    def stock() -> None:
        reader = decord.VideoReader(str(clip))
        chosen = reader.get_batch(range(0, len(reader), 25)).asnumpy()
        images = torch.from_numpy(np.stack([cv2.resize(frame, (224, 224)) for frame in chosen]))
        with torch.no_grad():
            swin((images.to(predictor.device).permute(0, 3, 1, 2).float() - 120) / 58).cpu()

    def ours() -> None:
        if error := next(predict_files(predictor, [clip], checkpoint.parent / "out")).error:
            raise SystemExit(error)

    pairs = [(seconds_of(ours), seconds_of(stock)) for _ in range(6)][1:]
    own, theirs = (
        open_frames(clip).duration / statistics.median(s) for s in zip(*pairs, strict=True)
    )
    return {
        "dtype": predictor.dtype,
        "per_second": own,
        "stock_per_second": theirs,
        "ratio": own / theirs,
    }


def memory(checkpoint: Path, video: Path, dtype: str | None) -> dict[str, object]:
    predictor = Predictor.from_checkpoint(checkpoint, dtype=dtype)
    seconds = seconds_of(lambda: list(predict_files(predictor, [video], checkpoint.parent / "out")))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"video_seconds": open_frames(video).duration, "seconds": seconds, "peak_gb": peak}


def apart(job: Callable[..., object], *arguments: object) -> Any:
    """In a process of its own, forked from a small one, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(job, *arguments).result()


def main() -> None:
    jobs = {"stream": stream, "clip": whole_clip, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--clip", type=Path, help="a 25 fps video of 30 s or more (default: drawn)")
    parser.add_argument("--checkpoint", type=Path, help="default: one with random weights")
    parser.add_argument("--dtype", choices=("bfloat16", "float32"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = Path(scratch, "model.pth")
        checkpoint.symlink_to(
            (args.checkpoint or apart(full_size_checkpoint, Path(scratch))).absolute()
        )
        for name in args.jobs:
            sizes = [(600, 36, 1), (10800, 36, 1)] if name == "memory" else [(40, 480, 25)]
            for seconds, height, fps in sizes:
                video = (
                    Path(scratch, f"{seconds}.mp4")
                    if name == "memory" or not args.clip
                    else args.clip
                )
                if not video.exists():
                    write_video(video, drawn(seconds, height), fps)
                figures = apart(jobs[name], checkpoint, video, args.dtype)
                rounded = {
                    k: round(v, 2) if isinstance(v, float) else v for k, v in figures.items()
                }
                print(json.dumps({"job": name, **rounded}), flush=True)


if __name__ == "__main__":
    main()
