"""The files that a fit leaves in its folder. docs/fit.md lists them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from mmsurg.datasets import SurgicalSequenceDataset
from mmsurg.evaluation.prediction_files import save_predictions
from mmsurg.fitting.report import render_report
from mmsurg.fitting.summary import Probabilities
from mmsurg.output_folder import OutputFolder

FORMAT_VERSION = 1
MODEL, CONFIG, REPORT, SUMMARY = RESULTS = ("model.pth", "config.py", "report.html", "fit.json")
PREDICTIONS = "predictions"


def save_results(
    out: Path,
    checkpoint: Path,
    cfg: Config,
    figures: Mapping[str, Any],
    dataset: SurgicalSequenceDataset,
    held_out: Probabilities,
) -> Path | None:
    """Returns the subfolder to which the results of another model were moved, if any were."""
    folder, moved = OutputFolder(out, "fit", checkpoint=figures["checkpoint"]), None
    folder.require_free(RESULTS)
    if (earlier := folder.checkpoints_of(MODEL)) and folder.checkpoint not in earlier:
        names = [name for name in (*RESULTS, PREDICTIONS) if (out / name).exists()]
        moved = folder.set_aside(names, earlier[-1][:12])
    folder.copy(checkpoint, MODEL)
    cfg.work_dir = str(out.absolute() / "rebuilt")
    with folder.writing(CONFIG) as file:
        cfg.dump(str(file))
    folder.write_json(SUMMARY, figures)

    track, truths, decoded = dataset.task.track, {}, {}
    for video_id, video in dataset.videos.items():
        truths[video_id] = dataset.surgeries[video_id].track(track)
        decoded[video_id] = np.full(max(video.seconds[-1] + 1, len(truths[video_id])), -1)
        decoded[video_id][video.seconds] = held_out[video_id].argmax(-1).numpy()
    folder.write_text(REPORT, render_report(figures, truths, decoded))
    predictions = OutputFolder(out / PREDICTIONS, "fit", option=None)
    save_predictions(predictions, dataset.source, track, dataset.task.classes, decoded)
    return moved
