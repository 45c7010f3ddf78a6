"""What both sides of a benchmark share: options, clips, the clock and the JSON line.

It needs nothing from mmsurg, and imports torch late, since a child starts with its parent's peak
memory.
"""

import json
import multiprocessing
import resource
import statistics
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

FOLDER = Path("work_dirs/benchmark")
FPS, LONG_SECONDS, SHORT_SECONDS = 25, 32, 3
SHORT_ON_A_GPU = ("step", "ssm", "contextual")
PRECISIONS = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


class Clips(NamedTuple):
    long: list[Path]
    short: list[Path]


def parse(description: str | None, jobs: Iterable[str], *, optional: bool = False) -> Namespace:
    parser = ArgumentParser(description=description)
    add = parser.add_argument
    add("job", choices=list(jobs), nargs="?" if optional else None)
    add("--batch", type=int, help="clip pairs (default: 4, or 16 on a GPU)")
    add("--workers", type=int, help="default: 1, or 8 on a GPU")
    add("--repeats", type=int, help="default: 3, or 20 for a GPU's short jobs")
    add("--precision", choices=PRECISIONS, help="default: each side's own")
    add("--clips", type=Path, help="25 fps videos of 32 s and of 3 s (default: generated ones)")
    add("--steps", type=int, default=2500, help="the seconds of video in a state-space job")
    add("--scan", choices=("torch", "triton"), help="on a GPU (default: triton if installed)")
    return parser.parse_args()


def device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def run_job(job: Callable[[Namespace], Any], args: Namespace, usual_precision: str) -> None:
    """A job returns its rate, or a dict of figures."""
    import torch

    on_gpu = device() == "cuda"
    args.batch, args.precision = (
        args.batch or (16 if on_gpu else 4),
        args.precision or usual_precision,
    )
    args.workers = (8 if on_gpu else 1) if args.workers is None else args.workers
    args.repeats = args.repeats or (20 if on_gpu and args.job in SHORT_ON_A_GPU else 3)
    found = job(args)
    figures = found if isinstance(found, dict) else {"per_second": found}
    figures["peak_gb"] = torch.cuda.max_memory_allocated() / 1e9 if on_gpu else peak_gb()
    line = {key: vars(args)[key] for key in ("job", "batch", "workers", "repeats", "precision")}
    rounded = {key: round(value, 3) for key, value in figures.items()}
    print(json.dumps(line | {"device": device()} | rounded))


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def pairs_in_epoch(args: Namespace) -> int:
    return args.batch * 2 * max(args.workers, 1)


def now() -> float:
    """The time, once a GPU has caught up."""
    import torch

    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds_of(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


def median_rate(work: Callable[[], object], items: float, repeats: int) -> float:
    """Items a second, after a call to warm up."""
    work()
    return items / statistics.median(seconds_of(work) for _ in range(repeats))


def apart(job: Callable[..., object], *arguments: object) -> Any:
    """In a process of its own, so that its memory does not count as this one's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def find_clips(folder: Path | None) -> Clips:
    if folder is None:
        folder = FOLDER / "clips"
        for seed, seconds in enumerate((LONG_SECONDS, SHORT_SECONDS, SHORT_SECONDS)):
            if not (file := folder / f"{seed}_{seconds}s.mp4").is_file():
                apart(_generate, file, seconds, seed)
    lengths = {file: _seconds_in(file) for file in sorted(folder.glob("*.mp4"))}
    long, short = ([f for f in lengths if lengths[f] == s] for s in (LONG_SECONDS, SHORT_SECONDS))
    if not long or not short:
        raise SystemExit(f"{folder} needs an .mp4 of {LONG_SECONDS} s and one of {SHORT_SECONDS}.")
    return Clips(long, short)


def _seconds_in(file: Path) -> int:
    with av.open(str(file.absolute())) as container:
        return round((container.duration or 0) / av.time_base)


def _generate(file: Path, seconds: int, seed: int) -> None:
    """A wobbling texture at Cholec80's size and about its bit rate, so as slow to decode."""
    rng, size = np.random.default_rng(seed), (854, 480)
    layers = (cv2.resize(rng.normal(0, 60 / n**0.4, (n, n, 3)), size) for n in (4, 16, 64, 256))
    texture = sum(layers, np.array([150.0, 80, 70])).clip(0, 255).astype(np.uint8)
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(partial := file.with_suffix(".part").absolute()), "w", "mp4") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "fast", "b": "800k"})
        stream.width, stream.height = size
        for moment in np.arange(seconds * FPS) / FPS:
            move = cv2.getRotationMatrix2D(
                (200, 200), 9 * np.sin(moment), 1.2 + np.sin(moment / 2) / 9
            )
            picture = cv2.warpAffine(texture, move, size, borderMode=cv2.BORDER_REFLECT)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    partial.replace(file)
