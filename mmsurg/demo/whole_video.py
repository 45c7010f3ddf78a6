"""The demo's models of whole videos: HID-SSM beside a per-frame classifier, and the forecaster."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.apis import Predictor, evaluate, explain, train
from mmsurg.config import open_dataset
from mmsurg.demo.phantoms import phantom_config
from mmsurg.evaluation.results import RESULTS_FILE, Results
from mmsurg.files import atomic_path, copy_file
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
    copy_file(checkpoint, folder / "hid_ssm.pth")
    held_out = next(iter(open_dataset(cfg, "test").surgeries.values()))
    explain(checkpoint, str(held_out.images), folder / "figures", labels=held_out.label_file)
    return Table.of_scores("Phase, on held-out phantoms", ("accuracy", "jaccard", "edit"), scores)


def forecast_on_phantom(folder: Path, phantom: Mapping[str, Any]) -> Table:
    """Leaves `forecaster.pth`, `sample.mp4` and `report.html` in `folder`."""
    dataset, results = "multibypass140", folder / "forecast_results"
    options = {"test_evaluator.out_dir": str(results)}
    cfg = phantom_config("forecast", dataset, folder, phantom, options)
    copy_file(train(cfg, quiet=True), checkpoint := folder / "forecaster.pth")
    evaluate(cfg, checkpoint, quiet=True)
    tested = Results.read(results / "rsd" / RESULTS_FILE)

    scene = draw_scene(dataset, str(tested.video[0]), phantom["seconds"], _SAMPLE_HEIGHT)
    with atomic_path(video := folder / "sample.mp4") as partial:
        write_video(partial, scene, _SAMPLE_FPS)
    prediction = Predictor.from_checkpoint(checkpoint).predict(video)
    write_report(folder / "report.html", prediction, video, truth=np.array(scene.script.phases))
    rows = {name: r.plain_scores() for name, r in (tested.blind() | {"Forecaster": tested}).items()}
    return Table.of_scores("Remaining minutes, on held-out phantoms", ["MAE"], rows)
