"""The demo's forecaster, and its report on a video that it has not seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.apis.runs import evaluate, train
from mmsurg.demo.phantom_runs import phantom_config
from mmsurg.evaluation.results import RESULTS_FILE, Results
from mmsurg.files import atomic_path, copy_file
from mmsurg.phantom.pictures import write_video
from mmsurg.phantom.writer import draw_scene
from mmsurg.prediction.predictor import Predictor
from mmsurg.prediction.report import write_report
from mmsurg.reporting.tables import Table

DATASET, _SAMPLE_HEIGHT, _SAMPLE_FPS = "multibypass140", 180, 5


def forecast_on_phantom(folder: Path, phantom: Mapping[str, Any]) -> Table:
    """Leaves `forecaster.pth`, `sample.mp4` and `report.html` in `folder`."""
    results = folder / "forecast_results"
    options = {"test_evaluator.out_dir": str(results)}
    cfg = phantom_config("forecast", DATASET, folder, phantom, options)
    copy_file(train(cfg, quiet=True), checkpoint := folder / "forecaster.pth")
    evaluate(cfg, checkpoint, quiet=True)
    tested = Results.read(results / "rsd" / RESULTS_FILE)

    scene = draw_scene(DATASET, str(tested.video[0]), phantom["seconds"], _SAMPLE_HEIGHT)
    with atomic_path(video := folder / "sample.mp4") as partial:
        write_video(partial, scene, _SAMPLE_FPS)
    prediction = Predictor.from_checkpoint(checkpoint).predict(video)
    write_report(folder / "report.html", prediction, video, truth=np.array(scene.script.phases))
    rows = {
        name: own.plain_scores() for name, own in (tested.blind() | {"Forecaster": tested}).items()
    }
    return Table.of_scores("Remaining minutes, on held-out phantoms", ["MAE"], rows)
