"""Every command and config family on an input, and on one 10 times as large, without start-up."""

import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import common, prediction
from mmsurg import apis, cli, evaluation, tasks
from mmsurg.engine.logs import nested_run
from mmsurg.phantom import write_phantom
from mmsurg.prediction.answers import Prediction
from mmsurg.prediction.report import write_report
from mmsurg.prediction.timeline_files import write_csv, write_subtitles, write_timeline
from mmsurg.sources.public.cholect50_classes import PHASES
from mmsurg.tasks import OnsetSampler, SlidingWindowSampler, StateChangeSampler

# Each piece of work's title, and the call that is timed.
Work = Iterator[tuple[str, Callable[[], object]]]
_SHORT_ENCODER = {"stages.encoder.options.train_cfg.max_epochs": 1}
FAMILIES: dict[str, tuple[str, str, dict]] = {
    "SurgFUTR": (
        "cholect50",
        "demo/ts_cholect50.py",
        {"stages.teacher.options.train_cfg.max_epochs": 1},
    ),
    "SFPBench": (
        "cholect50",
        "sfpbench/rsd_cholect50.py",
        {"method": "demo_random", "data.size": 48},
    ),
    "HID-SSM": ("cholec80", "demo/causal_cholec80.py", _SHORT_ENCODER),
    "Forecaster": ("multibypass140", "demo/forecast_multibypass140.py", _SHORT_ENCODER),
}
STEPS = [f"step {number}" for number in range(46)]


def commands(args: Namespace) -> dict[str, float]:
    print("| Work | Seconds | At 10x | Growth |\n" + "| --- " * 4 + "|")
    groups: list[Any] = [_on_labels, _on_answers, *(partial(_family, name) for name in FAMILIES)]
    for group in groups:
        # The first pass pays for lazy imports.
        _, small, large = (_time(group, scale) for scale in (1, 1, 10))
        for title, seconds in small.items():
            figures = f"{seconds:.2f} | {large[title]:.2f} | {large[title] / seconds:.1f}x"
            print(f"| {title} | {figures} |", flush=True)
    export = ["export", common.apart(prediction.checkpoint), common.FOLDER / "model.onnx"]
    return {
        "imports_seconds": _started("-c", "import mmsurg"),
        "help_seconds": _started("-m", "mmsurg", "--help"),
        "export_seconds": _started("-m", "mmsurg", *export, repeats=1),
    }


def _time(group: Callable[[Path, int], Work], scale: int) -> dict[str, float]:
    common.FOLDER.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=common.FOLDER) as folder,
        Path(folder, "log").open("w") as log,
        redirect_stdout(log),
        redirect_stderr(log),
        nested_run(),
    ):
        return {title: common.seconds_of(work) for title, work in group(Path(folder), scale)}


def _started(*words: object, repeats: int = 3) -> float:
    command = [sys.executable, *map(str, words)]
    start = partial(subprocess.run, command, check=True, capture_output=True)
    return min(common.seconds_of(start) for _ in range(repeats))


def _command(*words: object) -> Callable[[], None]:
    def run() -> None:
        if cli.main([str(word) for word in words]):
            raise SystemExit(f"mmsurg {words[0]} failed.")

    return run


def _timeline(rng: np.random.Generator, seconds: int, classes: int) -> np.ndarray:
    return np.sort(rng.integers(classes, size=4 * classes))[
        np.arange(seconds) * 4 * classes // seconds
    ]


def _on_labels(folder: Path, scale: int) -> Work:
    rng = np.random.default_rng(0)
    for name, step in (("truth", 1), ("predicted", 25)):
        (folder / name).mkdir()
        for number in range(1, 40 * scale + 1):
            names = np.take(PHASES, _timeline(rng, 60_000, 7)).tolist()
            rows = (f"{frame}\t{names[frame]}\n" for frame in range(0, len(names), step))
            (folder / name / f"video{number:02d}-phase.txt").write_text("".join(rows))
    score = _command("score", folder / "truth", folder / "predicted", "--dataset", "cholec80")
    yield "`score`, 40 videos of 40 minutes at 25 fps", score

    tracks = [_timeline(rng, 7200, len(STEPS)) for _ in range(140 * scale)]
    setting, pictured = tasks.Setting("step", {"step": STEPS}), np.ones(7200, bool)
    samplers: dict[str, Any] = {
        "Algorithm 2": StateChangeSampler(),
        "SFP-III": SlidingWindowSampler(target="transition"),
        "SFP-IV": OnsetSampler(),
    }
    for title, sampler in samplers.items():
        jobs = (sampler({"step": track}, pictured, setting) for track in tracks)
        yield f"Samples of {title}, 140 videos of 2 hours", partial(list, jobs)

    metric = evaluation.TaskMetric(out_dir=str(folder / "results"))
    metric.dataset_meta = {"name": "transition", "horizons": [2, 3, 5], "protocol": "standard"}
    truth, answers = (5 * torch.rand(2, 6500 * scale, 3, len(STEPS))).unbind()
    samples = [
        {"video_id": str(row // 325), "time": row, "gt_label": true, "pred_score": answer}
        for row, (true, answer) in enumerate(zip(truth, answers, strict=True))
    ]

    def gather() -> None:
        metric.process(None, samples)
        metric.evaluate(len(samples))

    yield "Gathering, scoring and saving SFP-III, 6,500 clips", gather
    shutil.copytree(folder / "results", folder / "again")
    yield "`compare` of two such runs", _command("compare", folder / "results", folder / "again")


def _on_answers(folder: Path, scale: int) -> Work:
    rng, seconds = np.random.default_rng(0), 7200 * scale
    task = {"name": "forecast", "dataset": "custom", "track": "phase", "classes": list(PHASES)}
    values = {"remaining": np.linspace(120, 0, seconds, dtype=np.float32)}
    for prefix, track, count in (("", "phase", len(PHASES)), ("step_", "step", len(STEPS))):
        chances = np.eye(count)[_timeline(rng, seconds, count)] + rng.random((seconds, count))
        values[f"{prefix}probabilities"] = (chances / chances.sum(1, keepdims=True)).astype("f")
        values[f"minutes_until_{track}"] = (chances[:, None] * [[1], [1.5], [2.5]]).astype("f")
    answers = Prediction(
        tasks.Task.from_settings(task | {"steps": STEPS, "horizons": [2, 3, 5]}), values
    )

    def write_tables() -> None:
        write_csv(folder / "a.csv", answers)
        write_timeline(folder / "a.json", answers, "a.mp4", "")
        write_subtitles(folder / "a.srt", answers)

    yield "A forecaster's CSV, JSON and subtitles, 2 hours", write_tables
    yield "Its report", partial(write_report, folder / "a.html", answers, folder / "a.mp4")


def _family(name: str, folder: Path, scale: int) -> Work:
    """One epoch of the demo's tiny models, so that all else shows."""
    dataset, config, options = FAMILIES[name]
    root = common.FOLDER / f"phantom-{dataset}-{scale}"
    write_phantom(dataset, root, videos=6, seconds=120 * scale, height=36)
    places = {"data.cache": "cache", "stages_dir": "stages", "work_dir": "run"}
    options = options | {key: str(folder / place) for key, place in places.items()}
    options |= {"data.root": str(root), "train_cfg.max_epochs": 1}
    cfg = apis.load_config(apis.shipped_configs() / config, options)
    if name == "SurgFUTR":
        yield "`check`, 6 small videos of 2 minutes", _command("check", dataset, root)
        yield "`prepare` for them", partial(apis.prepare, cfg)
    yield f"{name}: training, with its stages and validation", partial(apis.train, cfg)
    best = folder / "run" / "best.pth"
    yield f"{name}: testing", partial(apis.evaluate, cfg, best)
    if name == "HID-SSM":
        cfg.data.cache = str(folder / "fresh")
        yield "`extract`", partial(apis.extract, cfg, best)
    video = next(root.rglob("*.mp4"))
    yield f"{name}: `predict`", _command("predict", best, video, "--out", folder / "out")
