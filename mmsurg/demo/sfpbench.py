"""SFPBench on phantoms, with tiny models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmsurg.benchmark.cells import Benchmark
from mmsurg.benchmark.sfpbench import BenchmarkReport, run_benchmark
from mmsurg.errors import UserError


def benchmark_on_phantoms(
    folder: Path,
    student: Path,
    tasks: Sequence[str],
    methods: Sequence[str],
    options: Mapping[str, Any],
) -> BenchmarkReport:
    """The phantoms are in `folder`/data. `student` is a trained `demo/ts_cholect50.py`."""
    tiny = {
        "data.size": 48,
        "data.num_frames": 4,
        "data.cache": str(folder / "cache"),
        "stages_dir": str(folder / "stages"),
        "methods.demo_ts.stages.pretraining.checkpoint": str(student),
        # A phantom's classes differ mainly in colour, which RandAugment would hide.
        "train_dataloader.dataset.pipeline": [{"type": "LoadClipFrames"}, {"type": "PackClips"}],
        "train_dataloader.global_batch_size": 16,
        **{f"{loop}_dataloader.num_workers": 0 for loop in ("train", "val", "test")},
        **{f"{loop}_dataloader.batch_size": 64 for loop in ("val", "test")},
        "optim_wrapper.optimizer.lr": 5e-4,
    }
    benchmark = Benchmark(methods, tasks, [0], data=folder / "data", options=tiny | dict(options))
    report = run_benchmark(benchmark, folder / "sfpbench", quiet=True)
    if report.problems:
        raise UserError("\n".join(report.problems))
    return report
