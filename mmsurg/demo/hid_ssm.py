"""The demo's phase recognition: a causal HID-SSM beside a per-frame classifier."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.apis.runs import evaluate, train
from mmsurg.demo.phantom_runs import phantom_config
from mmsurg.reporting.tables import Table

HID_SSM, PER_FRAME = "HID-SSM (causal)", "Per-frame classifier"


@dataclass(frozen=True)
class PhaseRun:
    cfg: Config
    checkpoint: Path
    scores: dict[str, dict[str, float]]

    def table(self) -> str:
        return Table.of_scores(
            "Phase, on held-out phantoms", ("accuracy", "jaccard", "edit"), self.scores
        ).text()


def train_phases_on_phantom(folder: Path, phantom: Mapping[str, Any]) -> PhaseRun:
    """Draw a phantom, then train and test `configs/demo/causal_cholec80.py`, inside `folder`."""
    cfg = phantom_config("causal", "cholec80", folder, phantom)
    # With no temporal layers the head is an MLP, on the features of the same encoder stage.
    per_frame = copy.deepcopy(cfg)
    per_frame.model.cls_head.update(local_layers=0, global_layers=0, alpha=1.0)
    per_frame.work_dir = str(folder / "per_frame_cholec80")
    checkpoints, scores = {}, {}
    for name, own in {PER_FRAME: per_frame, HID_SSM: cfg}.items():
        checkpoints[name] = train(own, quiet=True)
        tested = evaluate(own, checkpoints[name], quiet=True)
        scores[name] = {key.removeprefix("phase/"): score for key, score in tested.items()}
    return PhaseRun(cfg, checkpoints[HID_SSM], scores)
