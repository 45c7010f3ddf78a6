"""Checks mmsurg on this machine's GPU, with generated data and no network.

It runs the CUDA tests, trains, tests and predicts with each family at full size, and then times
each benchmark beside its baseline. It writes the results as Markdown.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks import common, table
from mmsurg.files import write_text
from mmsurg.phantom import write_phantom
from mmsurg.upstream.mamba_import import triton_scan
from mmsurg.upstream.mixed_precision import has_native_bf16

TOOLS = Path(__file__).absolute().parent
PHANTOMS = ("cholect50", "cholec80", "custom")
SHORT_TEACHER = "stages.teacher.options.train_cfg.max_epochs=1"
# Each config, and its options beyond those that all have.
FAMILIES = {
    "surgfutr/ts_cholect50": ["data.split=split.json", SHORT_TEACHER],
    "surgfutr/ts_custom": [SHORT_TEACHER],
    "sfpbench/rsd_custom": ["method=videomae_random"],
    "hid_ssm/causal_cholec80": [],
    "hid_ssm/contextual_cholec80": [],
    "hid_ssm/tecno_cholec80": [],
    "tool_presence/causal_cholec80": [],
    "forecast/custom": [],
}

type Command = list[str | Path]


class Outcome(NamedTuple):
    name: str
    has_passed: bool
    seconds: float


def family_commands(config: str, video: Path) -> list[Command]:
    """Training goes through NCCL, on two GPUs if there are two."""
    file, out = TOOLS.parent / "configs" / f"{config}.py", Path("runs", config)
    options = ["--work-dir", str(out), "--cfg-options", "model.backbone.pretrained=None"]
    options += ["train_cfg.max_epochs=2", "train_dataloader.num_workers=1", *FAMILIES[config]]
    return [
        [TOOLS / "dist_train.sh", file, str(min(torch.cuda.device_count(), 2)), *options],
        [sys.executable, TOOLS / "test.py", file, out / "best.pth", *options],
        [sys.executable, "-m", "mmsurg", "predict", out / "best.pth", video, "--out", out / "new"],
    ]


def checks(video: Path, precision: str) -> dict[str, list[Command]]:
    def once(tool: str, *jobs: str) -> list[Command]:
        options = ["--repeats=1", f"--precision={precision}"]
        return [[sys.executable, TOOLS / tool, job, *options] for job in jobs]

    return {
        "CUDA tests": [[sys.executable, "-m", "pytest", TOOLS.parent / "tests", "-mcuda", "-n3"]],
        # These fill the caches and compile Triton's kernels while nothing is being timed.
        "Warm-up of the training benchmarks": once("benchmark.py", "epoch"),
        "Warm-up of the other benchmarks": once("benchmark.py", "ssm", "extract"),
        "Warm-up of the baseline": once("stock_baseline.py", "ssm"),
        **{config: family_commands(config, video) for config in FAMILIES},
    }


def run_check(name: str, commands: list[Command]) -> Outcome:
    """Run the commands in turn, up to the first that fails."""
    log, start = Path("logs", name.replace("/", "_").replace(" ", "_") + ".log"), time.monotonic()
    env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHON": sys.executable}
    with log.open("w") as file:
        has_passed = all(
            subprocess.run(command, stdout=file, stderr=file, env=env).returncode == 0
            for command in commands
        )
    print(f"{name}: {'passed' if has_passed else f'FAILED, see {log.absolute()}'}", flush=True)
    return Outcome(name, has_passed, time.monotonic() - start)


def describe_machine() -> str:
    scan = "with" if triton_scan() else "without"
    return (
        f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}, {os.process_cpu_count()} "
        f"cores, torch {torch.__version__}, Python {platform.python_version()}, {scan} mamba-ssm."
    )


def enter_new_folder(folder: Path) -> None:
    """Finished runs and stages would be reused, and so not checked."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "logs").mkdir(parents=True)
    os.chdir(folder)
    os.environ.update(
        MMSURG_DATA=str(Path("data").absolute()),
        MMSURG_CACHE=str(Path("cache").absolute()),
        HF_HUB_OFFLINE="1",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--jobs", type=int, help="checks at once (default: as the cores and the GPU's memory allow)"
    )
    jobs, start = parser.parse_args().jobs, time.monotonic()
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no CUDA GPU here. `make benchmark` times the CPU.")
    # A check takes up to 6 GB.
    room = int(torch.cuda.mem_get_info()[0] / 6e9)
    jobs = jobs or max(min(os.process_cpu_count() or 1, room), 1)
    precision = "bf16" if has_native_bf16("cuda") else "fp16"
    enter_new_folder(Path("work_dirs/gpu_check"))
    print(machine := describe_machine(), flush=True)

    with ThreadPoolExecutor() as pool:
        clips = pool.submit(common.find_clips, None)
        for name in PHANTOMS:
            write_phantom(name, Path("data", name), videos=5, seconds=100, height=72)
    planned = checks(clips.result().long[0], precision)
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = list(pool.map(run_check, planned, planned.values()))

    lines = [machine, "", "| Check | Result | Seconds |", "| --- | --- | --- |"]
    for name, has_passed, seconds in outcomes:
        lines.append(f"| {name} | {'Passed' if has_passed else 'FAILED'} | {seconds:.0f} |")
    lines.append("")
    report = Path("results.md").absolute()
    try:
        for line in table.lines([f"--precision={precision}"]):
            print(line, flush=True)
            lines.append(line)
    finally:
        write_text(report, "\n".join(lines) + "\n")
    print(f"Wrote {report}, after {time.monotonic() - start:.0f} s.")
    return 0 if all(outcome.has_passed for outcome in outcomes) else 1


if __name__ == "__main__":
    raise SystemExit(main())
