"""SurgFUTR-TS as shipped, through its own dataset and runner."""

import math
import shutil
import statistics
from argparse import Namespace
from pathlib import Path
from typing import Any

import cv2
import torch
from mmaction.registry import HOOKS
from mmengine import Config, DefaultScope
from mmengine.hooks import Hook
from mmengine.runner import Runner

from benchmarks import common
from mmsurg.apis import load_config, shipped_configs
from mmsurg.config import resolve
from mmsurg.engine import open_dataset
from mmsurg.engine.loaders import loader_settings
from mmsurg.engine.logs import quietly
from mmsurg.files import digest_of, write_json
from mmsurg.sources.public.cholect50 import COLUMNS, ROW_LENGTH
from mmsurg.stages.training import Trainer

# A verb starts or ends at these seconds, which gives one clip pair each and no others.
CHANGES = (6, 13, 20, 26)
LOADER_PAIRS = 80


def loader(args: Namespace) -> float:
    """Clip pairs a second from one core. Each is read once a pass, augmented and batched."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    cfg = resolve(_config(args, LOADER_PAIRS, workers=0), stages=False)
    dataset = open_dataset(cfg, "train")
    dataset.full_init()
    with DefaultScope.overwrite_default_scope("mmaction"):
        batches = Runner.build_dataloader(loader_settings(cfg, "train", dataset), seed=0)

    def work() -> None:
        batches.batch_sampler.sampler.epoch += 1
        for batch in batches:
            torch.stack(batch["inputs"])

    return common.median_rate(work, len(dataset), args.repeats)


def step(args: Namespace) -> float:
    """Clip pairs a second through one training step, with the data ready."""
    return args.batch / statistics.median(_train(args, args.batch, workers=0).steps[1:])


def epoch(args: Namespace) -> float:
    """Clip pairs a second, with loading and hooks. Neither side validates or saves."""
    pairs = common.pairs_in_epoch(args)
    return pairs / statistics.median(_train(args, pairs, args.workers).epochs[1:])


class _Clock(Hook):
    def __init__(self, *, times_steps: bool) -> None:
        self.times_steps, self.steps, self.epochs = times_steps, list[float](), list[float]()

    def before_train_epoch(self, runner: Runner) -> None:
        self.epochs.append(-common.now())

    def after_train_epoch(self, runner: Runner) -> None:
        self.epochs[-1] += common.now()

    def before_train_iter(self, runner: Runner, **_: Any) -> None:
        if self.times_steps:
            self.steps.append(-common.now())

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        if self.times_steps:
            self.steps[-1] += common.now()


def _train(args: Namespace, pairs: int, workers: int) -> _Clock:
    cfg, clock = _config(args, pairs, workers), _Clock(times_steps=args.job == "step")
    cfg.stages.teacher.checkpoint = str(common.apart(_teacher, args))
    cfg.default_hooks.checkpoint = None
    # An instance, which a config's deep copies would replace.
    HOOKS.register_module("Clock", force=True, module=lambda: clock)
    cfg.custom_hooks = [{"type": "Clock"}]
    with quietly():
        runner = Trainer().train(cfg)
    if len(runner.train_dataloader.dataset) != pairs:
        raise SystemExit(f"Give a --batch that is a multiple of {len(CHANGES)}.")
    return clock


def _teacher(args: Namespace) -> Path:
    """After one step from random weights. Their values do not affect speed."""
    cfg = _config(args, len(CHANGES), workers=0)
    cfg.stages.teacher.options = {"train_cfg": {"max_epochs": 1}}
    with quietly():
        return Trainer().stage(resolve(cfg), "teacher").path


def _config(args: Namespace, pairs: int, workers: int) -> Config:
    videos = common.find_clips(args.clips).long
    root = common.FOLDER / f"data-{digest_of([video.resolve() for video in videos])[:12]}"
    numbers = list(range(1, math.ceil(pairs / len(CHANGES)) + 1))
    for number in numbers:
        _add_video(root, number, videos[number % len(videos)])
    options = {
        "data.root": str(root),
        "data.cache": str(common.FOLDER / "cache"),
        "work_dir": str(common.FOLDER / "run"),
        "stages_dir": str(common.FOLDER / "stages"),
        "model.backbone.pretrained": None,
        "optim_wrapper.dtype": common.PRECISIONS[args.precision],
        "train_cfg.max_epochs": 1 + args.repeats,
        "train_dataloader.batch_size": args.batch,
        "train_dataloader.num_workers": workers,
    }
    cfg = load_config(shipped_configs() / "surgfutr" / "ts_cholect50.py", options)
    cfg.data.split = {"train": numbers}
    cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
    return cfg


def _add_video(root: Path, number: int, video: Path) -> None:
    """A copy, which is cached apart, as one of CholecT50's."""
    labels, videos = root / "labels", root / "cholec80" / "videos"
    if (labels / f"VID{number:02d}.json").is_file():
        return
    for folder in (labels, videos):
        folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(video, videos / f"video{number:02d}.mp4")
    row = [0 if column in COLUMNS.values() else -1 for column in range(ROW_LENGTH)]
    rows = {t: [row] * (sum(t >= c for c in CHANGES) % 2) for t in range(common.LONG_SECONDS)}
    write_json(labels / f"VID{number:02d}.json", {"annotations": rows})
