"""Checks on phantom data that SurgFUTR-TS learns to forecast from cues in the picture.

It trains a teacher and a student twice: with the phantom's cues, and with them switched off.
"""

import argparse
from pathlib import Path

from mmsurg.benchmark.transitions import transition_distances
from mmsurg.demo.surgfutr import STUDENT, TABLE, TEACHER, train_on_phantom

PHANTOM = {"videos": 50, "seconds": 1200, "height": 72, "mp4": False}
TEACHER_EPOCHS, STUDENT_EPOCHS = 8, 6
REQUIRED_GAIN = 1.5
# Without cues the student should do no better than the table, give or take chance.
CHANCE_GAIN = 1.1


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
        if cues:
            for measure, found in transition_distances(run.cfg, run.student, run.teacher).items():
                ours, uniform = found["ActDyn"].mean(), found["uniform"].mean()
                claim = f"{name}: ActDyn beats uniform in {measure}"
                checks[f"{claim}, {ours:.3f} against {uniform:.3f}"] = ours < uniform
    for claim, holds in checks.items():
        print("pass" if holds else "FAIL", claim)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
