"""Every job beside the baseline, each in a process of its own, as a Markdown table."""

import json
import subprocess
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks import common

TOOLS = Path(__file__).parents[1]


def print_table(args: Namespace) -> None:
    on_gpu = common.apart(common.device) == "cuda"
    rows = [("`loader`, pairs/s", ["loader"])]
    rows += [(f"`{job}`, pairs/s", [job]) for job in ("epoch", "step")]
    rows += [("`extract`, x real time", ["extract"])]
    for steps in (2500, 8192):
        rows.append((f"`ssm --steps {steps}`, steps/s", ["ssm", "--steps", str(steps)]))
    print("| Work | Precision (mmsurg, baseline) | mmsurg | Baseline | Ratio |")
    print("| --- " * 5 + "|")
    for title, job in rows:
        ours, stock = (_run(tool, args, job) for tool in ("benchmark.py", "stock_baseline.py"))
        pairs = [(ours, stock)]
        if job[0] != "loader" and ours["precision"] != stock["precision"]:
            pairs.append((ours, _run("stock_baseline.py", args, job, ours["precision"])))
            pairs.append((_run("benchmark.py", args, job, stock["precision"]), stock))
        for pair in pairs:
            _print_row(title, *pair, "per_second")
        for pair in pairs if job[0] == "step" else ():
            _print_row("`step`, peak GB", *pair, "peak_gb")
        if job[0] == "ssm" and on_gpu and find_spec("mamba_ssm"):
            without = _run("benchmark.py", args, [*job, "--scan", "torch"])
            _print_row(f"{title}, without mamba-ssm on our side", without, stock, "per_second")


def _run(tool: str, args: Namespace, job: list[str], precision: str | None = None) -> Any:
    given = {key: vars(args)[key] for key in ("batch", "workers", "repeats", "clips")}
    given["precision"] = precision or args.precision
    options = [f"--{key}={value}" for key, value in given.items() if value is not None]
    done = subprocess.run(
        [sys.executable, TOOLS / tool, *job, *options], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{tool} {' '.join(job)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def _print_row(title: str, ours: Any, stock: Any, key: str) -> None:
    precisions = (
        "uint8" if ours["job"] == "loader" else f"{ours['precision']}, {stock['precision']}"
    )
    figures = f"{ours[key]:.4g} | {stock[key]:.4g} | {ours[key] / stock[key]:.2f}x"
    print(f"| {title} | {precisions} | {figures} |", flush=True)
