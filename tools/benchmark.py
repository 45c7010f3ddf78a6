#!/usr/bin/env python3
"""Times mmsurg's shipped configs, and prints one JSON line as stock_baseline.py does.

With no job it runs each beside that baseline, and prints the table of docs/performance.md.
"""

import sys
from importlib import import_module

from benchmarks import common, table

# Each job's module.
JOBS = {
    **dict.fromkeys(("loader", "step", "epoch"), "training"),
    **dict.fromkeys(("extract", "predict", "stream", "memory"), "prediction"),
    **dict.fromkeys(("ssm", "contextual"), "state_space"),
    "commands": "commands",
    "kernels": "kernels",
}


def main() -> None:
    args = common.parse(__doc__, JOBS, optional=True)
    if args.job is None:
        for line in table.lines(sys.argv[1:]):
            print(line, flush=True)
        return
    from mmsurg.upstream.mixed_precision import has_native_bf16

    job = getattr(import_module(f"benchmarks.{JOBS[args.job]}"), args.job)
    common.run_job(job, args, "bf16" if has_native_bf16(common.device()) else "fp32")


if __name__ == "__main__":
    main()
