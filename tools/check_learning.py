"""Checks on phantom data that SurgFUTR-TS learns to forecast from cues in the picture.

It trains a teacher and a student twice: with the phantom's cues, and with them switched off.
"""

import argparse
from pathlib import Path
from typing import cast

import torch

from mmsurg.demo.surgfutr import STUDENT, TABLE, TEACHER, PhantomRun, train_on_phantom
from mmsurg.engine import Checkpoint, open_dataset
from mmsurg.models import SurgFUTRStudent

PHANTOM = {"videos": 50, "seconds": 1200, "height": 72, "mp4": False}
TEACHER_EPOCHS, STUDENT_EPOCHS = 8, 6
REQUIRED_GAIN = 1.5
# Without cues the student should do no better than the table, give or take chance.
CHANCE_GAIN = 1.1


@torch.no_grad()
def transition_distances(run: PhantomRun) -> dict[str, dict[str, float]]:
    """How far ActDyn's matrices, and uniform ones, are from the teacher's on the test clips."""
    student = cast(SurgFUTRStudent, Checkpoint.read(run.student).build_model())
    student.load_stage(Checkpoint.read(run.teacher).build_model())
    clips = open_dataset(run.cfg, "test", future=True)
    clips.full_init()
    rows = []
    for indices in torch.arange(len(clips)).split(64):
        batch = {"inputs": [clips[index]["inputs"] for index in indices.tolist()]}
        inputs = student.data_preprocessor(batch | {"data_samples": None})["inputs"]
        state = student.neck.encode(student.backbone(inputs[:, 0]))
        targets, forecast = student.teacher_targets(inputs), student.neck.forecast(state.centroids)
        rows.append((forecast.transition, targets.transition, targets.centroids))
    predicted, target, centroids = map(torch.cat, zip(*rows, strict=True))
    guesses = {"ActDyn": predicted, "uniform": torch.full_like(target, 1 / target.shape[-1])}
    is_used = target.sum(-1) > 0
    return {
        "EMD": {name: student.emd(q, target, centroids).item() for name, q in guesses.items()},
        "L1": {
            name: (q - target).abs().sum(-1)[is_used].mean().item() for name, q in guesses.items()
        },
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("work_dirs/learning_check"))
    parser.add_argument("--seed", type=int, default=0, help="of the phantom and of training")
    args = parser.parse_args()
    options = {
        "train_cfg.max_epochs": STUDENT_EPOCHS,
        "stages.teacher.options.train_cfg.max_epochs": TEACHER_EPOCHS,
        "randomness.seed": args.seed,
    }
    checks = {}
    for cues in (True, False):
        name = "cues" if cues else "no_cues"
        phantom = PHANTOM | {"cues": cues, "seed": args.seed}
        run = train_on_phantom(args.folder / f"{name}_seed{args.seed}", phantom, options)
        print(f"\n{name}\n{run.table()}\n")
        for score in ("AP_onset", "AP_discontinuity"):
            table, student, teacher = (run.scores[row][score] for row in (TABLE, STUDENT, TEACHER))
            gain = f"{name}: {score} is {student / table:.2f}x the table's"
            if cues:
                checks[f"{gain}, at least {REQUIRED_GAIN}x"] = student >= REQUIRED_GAIN * table
                checks[f"{name}: the teacher's {score} is higher still"] = teacher > student
            else:
                checks[f"{gain}, at most {CHANCE_GAIN}x"] = student <= CHANCE_GAIN * table
        for measure, found in transition_distances(run).items() if cues else ():
            figures = f"{found['ActDyn']:.3f} against {found['uniform']:.3f}"
            checks[f"{name}: ActDyn beats uniform in {measure}, {figures}"] = (
                found["ActDyn"] < found["uniform"]
            )
    for claim, holds in checks.items():
        print("pass" if holds else "FAIL", claim)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
