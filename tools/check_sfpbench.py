"""Checks that a fine-tuned SurgFUTR-TS beats the blind baselines on each task, on phantoms."""

import argparse
from pathlib import Path

from mmsurg.demo.run import PHANTOM
from mmsurg.demo.sfpbench import benchmark_on_phantoms
from mmsurg.demo.surgfutr import train_on_phantom
from mmsurg.phantom import write_phantom

PHANTOMS = {
    "multibypass140": {"videos": 80, "seconds": 1200, "height": 36, "mp4": False},
    "cholectrack20": {"videos": 18, "seconds": 1500, "height": 72, "mp4": False},
}
TASKS = (
    *(f"{task}_multibypass140_bern" for task in ("rsd", "phase_transition", "step_transition")),
    *("triplet_cholect50", "event_cholectrack20"),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/sfpbench_check"))
    folder = parser.parse_args().work_dir
    for name, settings in PHANTOMS.items():
        write_phantom(name, folder / "data" / name, **settings)  # type: ignore[arg-type]
    student = train_on_phantom(folder, PHANTOM).student
    options = {"train_cfg.max_epochs": 20}
    report, failed = benchmark_on_phantoms(folder, student, TASKS, ["demo_ts"], options), []
    for task in TASKS:
        table = report.tables[task]
        score = table.columns[0]
        *blind, model = (float(row[score].mean or 0) for row in table.rows.values())
        print(f"\n{table.text()}")
        if not (model < min(blind) if "MAE" in score else model > max(blind)):
            failed.append(task)
    print(f"\nNo better than blind on: {', '.join(failed)}" if failed else "\nAll five are met.")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
