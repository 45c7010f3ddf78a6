"""Small configs, painted videos and subprocesses that several test files use."""

import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch

from mmsurg.apis import evaluate, load_config, train
from mmsurg.evaluation import Results
from mmsurg.models.encoders import ENCODERS

REPO = Path(__file__).parents[1]
needs_cuda = pytest.mark.cuda
BITS = 12
TINY_SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 4}
TINY_HEAD = {"width": 16, "state_size": 4, "head_channels": 8}


def config_path(method):
    return REPO / "configs" / "surgfutr" / f"{method}_cholect50.py"


def tiny_options(root, method="ts", epochs=1):
    """Options that shrink a shipped config until it trains in a second."""
    options = {
        "data.root": str(root),
        "data.split": "split.json",
        "data.size": 32,
        "data.num_frames": 4,
        "model.backbone.pretrained": None,
        "model.backbone.embed_dims": 16,
        "model.backbone.depth": 2,
        "model.backbone.num_heads": 2,
        "model.backbone.patch_size": 8,
        "model.cls_head.embed_dims": 8,
        "train_cfg.max_epochs": epochs,
        "train_dataloader.batch_size": 4,
    }
    if method in ("s", "teacher", "ts"):
        options |= {"model.neck.num_clusters": 4, "model.cls_head.readout.head_channels": 4}
    if method in ("lite", "ts"):
        options["model.predictor.hidden_channels"] = 8
    if method == "ts":
        options["stages.teacher.options.train_cfg.max_epochs"] = 1
    return options


def tiny_config(root, method="ts", options=None, epochs=1):
    return load_config(config_path(method), tiny_options(root, method, epochs) | (options or {}))


def custom_config(root, method="ts", options=None):
    """A config in surgfutr/*_custom.py, with a tiny ViT of random weights."""
    vit = dict(model_name="test_vit.r160_in1k", pretrained=None, depth=1, patch_size=8)
    tiny = {"data.root": str(root), "data.size": 32, "model.backbone": vit}
    tiny |= {"train_cfg.max_epochs": 1, "train_dataloader.num_workers": 0}
    if method in ("s", "teacher", "ts"):
        tiny |= {"model.neck.num_clusters": 4, "model.cls_head.readout.head_channels": 4}
    if method == "ts":
        tiny["stages.teacher.options.train_cfg.max_epochs"] = 1
    return load_config(REPO / "configs/surgfutr" / f"{method}_custom.py", tiny | (options or {}))


def phase_options(root, method="causal"):
    """As `tiny_options`, for the configs in hid_ssm/."""
    options = {
        "data.root": str(root),
        "data.split": "split.json",
        "data.size": 32,
        "model.backbone.pretrained": None,
        "train_cfg.max_epochs": 1,
        **{f"model.backbone.{key}": value for key, value in TINY_SWIN.items()},
    }
    head = {f"model.cls_head.{key}": value for key, value in TINY_HEAD.items()}
    if method == "finetune":
        options["model.backbone.model_name"] = ENCODERS["swin_tiny"].backbone["model_name"]
    if method not in ("encoder", "finetune", "frozen"):
        options |= {f"stages.encoder.options.{key}": value for key, value in head.items()}
    return options if method == "tecno" else options | head


def phase_config(root, method="causal", options=None, dataset="cholec80"):
    path = REPO / "configs" / "hid_ssm" / f"{method}_{dataset}.py"
    return load_config(path, phase_options(root, method) | (options or {}))


def assert_fits_its_training_clips(cfg, epochs=30):
    """A sound state-change model learns a few clips by heart, and a broken one does not."""
    cfg.merge_from_dict(
        {
            "train_cfg": {"max_epochs": epochs, "val_interval": epochs},
            "default_hooks.checkpoint.interval": epochs,
            "optim_wrapper.optimizer.lr": 0.01,
            "train_dataloader.num_workers": 0,
            "train_dataloader.dataset.pipeline": cfg.test_dataloader.dataset.pipeline,
            "test_dataloader.dataset.subset": "train",
            "test_evaluator.out_dir": "fitted",
        }
    )
    if "teacher" in cfg.get("stages", {}):
        # A student learns little from a teacher that has not learned.
        options = {"train_cfg.max_epochs": 30, "optim_wrapper.optimizer.lr": 0.01}
        cfg.merge_from_dict({f"stages.teacher.options.{k}": v for k, v in options.items()})
    checkpoint = train(cfg)
    score = evaluate(cfg, checkpoint)["state_change/mAP"]
    blind = Results.read(Path("fitted/results.npz")).blind()["Class priors"].plain_scores()["mAP"]
    assert score > blind + 20, (score, blind)
    return checkpoint


def as_arguments(options):
    return ["--cfg-options", *(f"{key}={value}" for key, value in options.items())]


def run(*command, env=None, check=True):
    """Run a program, or a Python file, and return its output and errors as `stdout`."""
    words = [str(word) for word in command]
    if words[0].endswith(".py") or words[0].startswith("-"):
        words.insert(0, sys.executable)
    result = subprocess.run(
        words,
        env=os.environ | {"PYTHON": sys.executable} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert not check or result.returncode == 0, result.stdout[-6000:]
    return result


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def paint(number):
    """A picture whose stripes spell `number` in binary."""
    bits = (number >> np.arange(BITS)) & 1
    return np.tile((255 * bits).repeat(16).astype(np.uint8)[None, :, None], (48, 1, 3))


def read_paint(pictures):
    columns = ((np.arange(BITS) + 0.5) / BITS * pictures.shape[2]).astype(int)
    return (pictures[:, pictures.shape[1] // 2, columns, 1] > 127) @ (1 << np.arange(BITS))


def write_painted_video(path, times, *, start=0, first_number=0, options=None, x264="bframes=3"):
    """An H.264 video with B-frames that shows frame i from `start + times[i]`."""
    tick = Fraction(1, 90000)
    with av.open(str(path), "w", options=options or {}) as container:
        rate = 1 / Fraction(times[1] - times[0])
        params = f"{x264}:b-adapt=0:keyint=24:scenecut=0"
        stream = container.add_stream("libx264", rate, {"x264-params": params})
        stream.width, stream.height = 16 * BITS, 48
        stream.codec_context.time_base = tick
        for number, time in enumerate(times, first_number):
            frame = av.VideoFrame.from_ndarray(paint(number))
            frame.pts, frame.time_base = round((start + time) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def even_times(rate, seconds):
    return [index / Fraction(rate) for index in range(int(seconds * rate))]


def cut_off(path, share=0.6):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
