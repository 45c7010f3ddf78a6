"""The whole product on phantom data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.apis.configs import load_config, shipped_configs
from mmsurg.apis.runs import evaluate, train
from mmsurg.engine import open_dataset
from mmsurg.engine.run_folder import RunFolder
from mmsurg.engine.stages import stage_config
from mmsurg.evaluation import label_table_probabilities, state_change_scores
from mmsurg.files import copy_file
from mmsurg.phantom import write_phantom

PHANTOM = {"videos": 50, "seconds": 400, "height": 72, "mp4": False}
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
        width = max(map(len, self.scores))
        lines = [f"{'Held-out phantom videos':{width}}  {'  '.join(columns)}"]
        for name, scores in self.scores.items():
            cells = (f"{scores[column]:{len(column)}.1f}" for column in columns)
            lines.append(f"{name:{width}}  {'  '.join(cells)}")
        return "\n".join(lines)


def train_on_phantom(
    folder: Path, phantom: Mapping[str, Any], options: Mapping[str, Any] | None = None
) -> PhantomRun:
    """Draw a phantom, then train and test `configs/demo/ts_cholect50.py`, all inside `folder`."""
    root = folder / "data" / "cholect50"
    write_phantom("cholect50", root, **phantom)
    places = {
        "data.root": str(root),
        "data.cache": str(folder / "cache"),
        "work_dir": str(folder / "ts_cholect50"),
        "stages_dir": str(folder / "stages"),
    }
    cfg = load_config(shipped_configs() / "demo" / "ts_cholect50.py", places | dict(options or {}))
    student = train(cfg, quiet=True)
    teacher = RunFolder(student.parent).stage_paths()["teacher"]
    teacher_cfg = stage_config(cfg, "teacher")
    teacher_cfg.work_dir = cfg.work_dir

    def test(cfg: Config, checkpoint: Path) -> dict[str, float]:
        scores = evaluate(cfg, checkpoint, quiet=True)
        return {name.removeprefix("state_change/"): score for name, score in scores.items()}

    known, held_out = (open_dataset(cfg, loop).targets for loop in ("train", "test"))
    scores = {
        TABLE: state_change_scores(label_table_probabilities(known, held_out), held_out),
        STUDENT: test(cfg, student),
        TEACHER: test(teacher_cfg, teacher),
    }
    return PhantomRun(cfg, student, teacher, scores)


def run_demo(folder: str | Path = "work_dirs/demo") -> PhantomRun:
    """Leaves the student in `folder` as `surgfutr_ts.pth`."""
    folder = Path(folder).expanduser()
    run = train_on_phantom(folder, PHANTOM)
    copy_file(run.student, folder / "surgfutr_ts.pth")
    return run
