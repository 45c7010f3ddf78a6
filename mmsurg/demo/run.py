"""The whole product on phantom data."""

from pathlib import Path

from mmsurg.demo.sfpbench import benchmark_on_phantoms
from mmsurg.demo.surgfutr import train_on_phantom
from mmsurg.demo.whole_video import forecast_on_phantom, train_phases_on_phantom
from mmsurg.output_folder import OutputFolder

PHANTOM = {"videos": 50, "seconds": 400, "height": 72, "mp4": False}
TASKS = ("triplet_cholect50",)
PHASE_PHANTOM = {"videos": 40, "seconds": 240, "height": 36, "mp4": False}
FORECAST_PHANTOM = {"videos": 42, "seconds": 600, "height": 36, "mp4": False}


def run_demo(folder: str | Path = "work_dirs/demo") -> list[str]:
    """Leaves 3 checkpoints, a video, its report and more in `folder`. Returns the tables."""
    folder = Path(folder).expanduser()
    changes = train_on_phantom(folder, PHANTOM)
    OutputFolder(folder, "demo", option=None).copy(changes.student, "surgfutr_ts.pth")
    phases = train_phases_on_phantom(folder, PHASE_PHANTOM)
    forecasts = forecast_on_phantom(folder, FORECAST_PHANTOM)
    methods, options = ["demo_random", "demo_ts"], {"train_cfg.max_epochs": 6}
    report = benchmark_on_phantoms(folder, changes.student, TASKS, methods, options)
    tables = (phases, forecasts, *(report.tables[task] for task in TASKS))
    return [changes.table(), *(table.text() for table in tables)]
