"""The demo's state-change prediction: SurgFUTR-TS beside its teacher and a table of labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from mmsurg.apis.runs import evaluate, train
from mmsurg.checkpoints.run_folder import RunFolder
from mmsurg.config.stages import stage_config
from mmsurg.demo.phantoms import phantom_config
from mmsurg.engine import open_dataset
from mmsurg.evaluation import label_table_probabilities, state_change_scores
from mmsurg.reporting.tables import Table
from mmsurg.tasks.state_change import PRIORS, STATES

STUDENT, TEACHER, TABLE = "SurgFUTR-TS", "Teacher (sees the future)", "Table of current verbs"


@dataclass(frozen=True)
class PhantomRun:
    """A trained student and its teacher, with test scores for them and for the label table."""

    cfg: Config
    student: Path
    teacher: Path
    scores: dict[str, dict[str, float]]

    def table(self) -> str:
        columns = ("AP_continuity", "AP_discontinuity", "AP_onset", "mAP")
        return Table.of_scores("State change, on held-out phantoms", columns, self.scores).text()


def train_on_phantom(
    folder: Path, phantom: Mapping[str, Any], options: Mapping[str, Any] | None = None
) -> PhantomRun:
    """Draw a phantom, then train and test `configs/demo/ts_cholect50.py`, all inside `folder`."""
    cfg = phantom_config("ts", "cholect50", folder, phantom, options)
    student = train(cfg, quiet=True)
    teacher = RunFolder(student.parent).stage_paths()["teacher"]
    teacher_cfg = stage_config(cfg, "teacher")
    teacher_cfg.work_dir = cfg.work_dir

    def test(cfg: Config, checkpoint: Path) -> dict[str, float]:
        scores = evaluate(cfg, checkpoint, quiet=True)
        return {name.removeprefix("state_change/"): score for name, score in scores.items()}

    known, held_out = (open_dataset(cfg, loop).targets for loop in ("train", "test"))
    priors = np.broadcast_to(np.eye(len(STATES))[known].mean(0), (*held_out.shape, len(STATES)))
    scores = {
        PRIORS: state_change_scores(priors, held_out),
        TABLE: state_change_scores(label_table_probabilities(known, held_out), held_out),
        STUDENT: test(cfg, student),
        TEACHER: test(teacher_cfg, teacher),
    }
    return PhantomRun(cfg, student, teacher, scores)
