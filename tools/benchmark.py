"""Times mmsurg beside the same work on stock parts, and prints one JSON line."""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from mmaction.datasets.transforms import DecordDecode, DecordInit, Resize
from mmengine import DefaultScope, MMLogger
from mmengine.runner import Runner
from torchvision.transforms.v2 import RandAugment

from mmsurg.apis import load_config, shipped_configs
from mmsurg.engine import open_dataset
from mmsurg.engine.settings import loader_settings
from mmsurg.files import write_json
from mmsurg.media import open_frames
from mmsurg.phantom.pictures import write_video
from mmsurg.phantom.scene import Scene
from mmsurg.phantom.script import write_script
from mmsurg.sources.cholect50 import COLUMNS, ROW_LENGTH

COPIES = 20
STOCK_PAIRS = 20


def median_rate(work: Callable[[], object], items: int, repeats: int) -> float:
    work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return items / statistics.median(seconds)


def find_clips(folder: Path | None, scratch: Path) -> tuple[list[Path], list[Path]]:
    """Videos of 20 s or more for us, and clips of about 3 s, ready cut, for the stock loader."""
    if folder is None:
        folder, rng = scratch, np.random.default_rng(0)
        for seconds in (3, 32):
            scene = Scene(write_script(rng, seconds), rng, width=854, height=480, cues=True)
            write_video(folder / f"{seconds}.mp4", scene)
    lengths = {file: open_frames(file).duration for file in sorted(folder.glob("*.mp4"))}
    long = [file for file in lengths if lengths[file] >= 20]
    short = [file for file in lengths if 2.56 <= lengths[file] <= 4]
    if not long or not short:
        raise SystemExit(f"{folder} needs an .mp4 of 20 s or more, and one of 3 s.")
    return long, short


def write_dataset(root: Path, videos: list[Path]) -> list[int]:
    """Copies of the videos as a CholecT50 in which a verb starts or ends every 4 s."""
    (root / "labels").mkdir(parents=True)
    (root / "cholec80" / "videos").mkdir(parents=True)
    row = [0 if column in COLUMNS.values() else -1 for column in range(ROW_LENGTH)]
    numbers = list(range(1, COPIES + 1))
    for number in numbers:
        video = videos[number % len(videos)]
        shutil.copyfile(video, root / "cholec80" / "videos" / f"video{number:02d}.mp4")
        seconds = range(int(open_frames(video).duration))
        annotations = {second: [row] * ((second + number) // 4 % 2) for second in seconds}
        write_json(root / "labels" / f"VID{number:02d}.json", {"annotations": annotations})
    return numbers


def our_loader(videos: list[Path], scratch: Path, repeats: int) -> float:
    """The shipped training loader: each pair is read once an epoch, augmented and batched."""
    cfg = load_config(shipped_configs() / "surgfutr" / "ts_cholect50.py")
    split = {"train": write_dataset(scratch / "data", videos)}
    cfg.data.update(root=str(scratch / "data"), cache=str(scratch / "cache"))
    cfg.data.split, cfg.train_dataloader.num_workers = split, 0
    dataset = open_dataset(cfg, "train")
    dataset.full_init()
    with DefaultScope.overwrite_default_scope("mmaction"):
        loader = Runner.build_dataloader(loader_settings(cfg, "train", dataset), seed=0)

    def epoch() -> None:
        loader.sampler.set_epoch(loader.sampler.epoch + 1)
        for batch in loader:
            torch.stack(batch["inputs"])

    return median_rate(epoch, len(dataset), repeats)


def stock_loader(clips: list[Path], repeats: int) -> float:
    """decord, mmaction2's Resize and torchvision's RandAugment, at the same mean strength."""
    before = (DecordInit(), DecordDecode(), Resize((-1, 256)))
    augment, squash = RandAugment(num_ops=2, magnitude=21), Resize((224, 224), keep_ratio=False)

    def load(file: Path) -> torch.Tensor:
        sample: dict = {"filename": str(file), "modality": "RGB", "frame_inds": np.arange(0, 64, 8)}
        for step in before:
            sample = step(sample)
        changed = augment(torch.from_numpy(np.stack(sample["imgs"])).movedim(-1, 1))
        sample["imgs"] = list(changed.movedim(1, -1).contiguous().numpy())
        return torch.from_numpy(np.stack(squash(sample)["imgs"])).movedim(-1, 0)

    def epoch() -> None:
        for _ in range(STOCK_PAIRS):
            torch.stack([load(clips[0]), load(clips[-1])])

    return median_rate(epoch, STOCK_PAIRS, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["loader"], help="clip pairs a second from one thread")
    parser.add_argument("--clips", type=Path, help="a folder of 25 fps videos (default: phantoms)")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    MMLogger.get_current_instance().setLevel("ERROR")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        long, short = find_clips(args.clips, Path(scratch))
        ours = our_loader(long, Path(scratch), args.repeats)
        stock = stock_loader(short, args.repeats)
    rates = {"per_second": ours, "stock_per_second": stock, "ratio": ours / stock}
    print(json.dumps({"job": args.job} | {name: round(rate, 2) for name, rate in rates.items()}))


if __name__ == "__main__":
    main()
