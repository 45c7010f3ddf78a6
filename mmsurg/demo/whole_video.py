"""The demo's models of whole videos: HID-SSM beside a per-frame classifier, and the forecaster."""

import copy
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.apis import Predictor, evaluate, explain, train
from mmsurg.config import open_dataset
from mmsurg.demo.phantoms import phantom_config
from mmsurg.evaluation.results import RESULTS_FILE, Results
from mmsurg.output_folder import OutputFolder
from mmsurg.phantom.pictures import write_video
from mmsurg.phantom.writer import draw_scene
from mmsurg.prediction.report import write_report
from mmsurg.reporting.tables import Table

HID_SSM, PER_FRAME = "HID-SSM (causal)", "Per-frame classifier"
_SAMPLE_HEIGHT, _SAMPLE_FPS = 180, 5


def train_phases_on_phantom(folder: Path, phantom: Mapping[str, Any]) -> Table:
    """Leaves `hid_ssm.pth` and its `figures` in `folder`."""
    cfg, scores = phantom_config("causal", "cholec80", folder, phantom), {}
    # With no temporal layers the head is an MLP, on the features of the same encoder stage.
    per_frame = copy.deepcopy(cfg)
    per_frame.model.cls_head.update(local_layers=0, global_layers=0, alpha=1.0)
    per_frame.work_dir = str(folder / "per_frame_cholec80")
    for name, config in {PER_FRAME: per_frame, HID_SSM: cfg}.items():
        tested = evaluate(config, checkpoint := train(config, quiet=True), quiet=True)
        scores[name] = {key.removeprefix("phase/"): score for key, score in tested.items()}
    OutputFolder(folder, "demo", option=None).copy(checkpoint, "hid_ssm.pth")
    held_out = next(iter(open_dataset(cfg, "test").surgeries.values()))
    with _copied_to(folder / "figures") as figures:
        explain(checkpoint, str(held_out.images), figures, labels=held_out.label_file)
    return Table.of_scores("Phase, on held-out phantoms", ("accuracy", "jaccard", "edit"), scores)


def forecast_on_phantom(folder: Path, phantom: Mapping[str, Any]) -> Table:
    """Leaves `forecaster.pth`, `sample.mp4` and `report.html` in `folder`."""
    dataset, results = "multibypass140", folder / "forecast_results"
    cfg = phantom_config("forecast", dataset, folder, phantom)
    out = OutputFolder(folder, "demo", option=None)
    checkpoint, video = folder / "forecaster.pth", folder / "sample.mp4"
    out.copy(train(cfg, quiet=True), checkpoint.name)
    with _copied_to(results) as scratch:
        cfg.test_evaluator.out_dir = str(scratch)
        evaluate(cfg, checkpoint, quiet=True)
    tested = Results.read(results / "rsd" / RESULTS_FILE)

    scene = draw_scene(dataset, str(tested.video[0]), phantom["seconds"], _SAMPLE_HEIGHT)
    with out.writing(video.name) as partial:
        write_video(partial, scene, _SAMPLE_FPS)
    prediction = Predictor.from_checkpoint(checkpoint).predict(video)
    with out.writing("report.html") as partial:
        write_report(partial, prediction, video, truth=np.array(scene.script.phases))
    rows = {name: r.plain_scores() for name, r in (tested.blind() | {"Forecaster": tested}).items()}
    return Table.of_scores("Remaining minutes, on held-out phantoms", ["MAE"], rows)


@contextmanager
def _copied_to(folder: Path) -> Iterator[Path]:
    """Yield an empty folder for a command, so that no file in `folder` stops the demo halfway."""
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        out = OutputFolder(folder, "demo", option=None)
        for file in filter(Path.is_file, Path(scratch).rglob("[!.]*")):
            out.copy(file, str(file.relative_to(scratch)))
