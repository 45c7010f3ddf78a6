"""Every job beside the baseline, each in a process of its own, as a Markdown table."""

import json
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks import common

TOOLS = Path(__file__).absolute().parents[1]


def lines(options: list[str]) -> Iterator[str]:
    """The table's lines as they are measured. Each job is given `options`."""
    has_two_scans = find_spec("mamba_ssm") and common.apart(common.device) == "cuda"
    rows = [(f"`{job}`, pairs/s", [job]) for job in ("loader", "epoch", "step")]
    rows += [("`extract`, x real time", ["extract"])]
    for steps in (2500, 8192):
        rows.append((f"`ssm --steps {steps}`, steps/s", ["ssm", "--steps", str(steps)]))
    yield "| Work | Precision (mmsurg, baseline) | mmsurg | Baseline | Ratio |"
    yield "| --- " * 5 + "|"
    for title, job in rows:
        job = [*job, *options]
        ours, stock = _run("benchmark.py", job), _run("stock_baseline.py", job)
        pairs = [(ours, stock)]
        if job[0] != "loader" and ours["precision"] != stock["precision"]:
            pairs.append((ours, _run("stock_baseline.py", job, "--precision", ours["precision"])))
            pairs.append((_run("benchmark.py", job, "--precision", stock["precision"]), stock))
        yield from (_row(title, *pair, "per_second") for pair in pairs)
        if job[0] == "step":
            yield from (_row("`step`, peak GB", *pair, "peak_gb") for pair in pairs)
        if job[0] == "ssm" and has_two_scans:
            without = _run("benchmark.py", job, "--scan", "torch")
            yield _row(f"{title}, without mamba-ssm on our side", without, stock, "per_second")


def _run(tool: str, job: list[str], *options: str) -> Any:
    done = subprocess.run(
        [sys.executable, TOOLS / tool, *job, *options], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{tool} {' '.join(job)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def _row(title: str, ours: Any, stock: Any, key: str) -> str:
    precisions = (
        "uint8" if ours["job"] == "loader" else f"{ours['precision']}, {stock['precision']}"
    )
    figures = " | ".join(_rounded(side[key]) for side in (ours, stock))
    return f"| {title} | {precisions} | {figures} | {ours[key] / stock[key]:.2f}x |"


def _rounded(figure: float) -> str:
    return f"{figure:.4g}" if figure < 1000 else f"{figure:.0f}"
