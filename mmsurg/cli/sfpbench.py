"""Train and test methods x tasks x seeds, and write the tables."""

import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext, redirect_stdout

from mmengine.dist import is_main_process
from tabulate import tabulate

from mmsurg.apis import Benchmark, list_work, run_benchmark
from mmsurg.benchmark.cells import CLIP_METHODS, GROUPS, PHASE_METHODS
from mmsurg.benchmark.sfpbench import DEFAULT_OUT
from mmsurg.cli.options import add_force, add_launcher, add_options
from mmsurg.tasks import PROTOCOLS


def add_arguments(parser: ArgumentParser) -> None:
    add, shipped = parser.add_argument, ", ".join([*CLIP_METHODS, *PHASE_METHODS])
    add("--methods", nargs="+", default=(), help=f"config files, or of {shipped} (default: all)")
    add(
        "--tasks",
        nargs="+",
        default=["sfpbench"],
        help=f"configs in sfpbench/, phase_DATASET, or the groups {', '.join(GROUPS)}",
    )
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], help="default: 0 1 2")
    add("--protocol", choices=PROTOCOLS, default=PROTOCOLS[0], help="default: %(default)s")
    add("--data", help="the folder of datasets (default: $MMSURG_DATA)")
    add("--out", default=DEFAULT_OUT, help="for results and tables (default: %(default)s)")
    add("--dry-run", action="store_true", help="list the work, and do none")
    add("--json", action="store_true", help="print the tables, or the work, as JSON")
    add_force(parser)
    add_options(parser)
    add_launcher(parser)


def run(args: Namespace) -> int:
    options = (args.cfg_options or {}) | {"launcher": args.launcher}
    benchmark = Benchmark(args.methods, args.tasks, args.seeds, args.protocol, args.data, options)
    if args.dry_run:
        work, notes = list_work(benchmark, args.out)
        left = sum(args.force or cell["state"] != "done" for cell in work)
        text = "\n".join(
            [tabulate(work, "keys", "plain"), *notes, f"{left} of {len(work)} cells remain."]
        )
        print(json.dumps({"cells": work, "notes": notes}, indent=2) if args.json else text)
        return 0

    with redirect_stdout(sys.stderr) if args.json else nullcontext():
        report = run_benchmark(benchmark, args.out, force=args.force)
    if is_main_process() and args.json:
        tables = {name: table.plain() for name, table in report.tables.items()}
        plain = {"tables": tables, "notes": report.notes, "problems": report.problems}
        print(json.dumps(plain, indent=2))
    elif is_main_process():
        shown = (table.text() for name, table in report.tables.items() if "-classes" not in name)
        print("", *shown, *report.notes, f"The tables are in {report.folder}", sep="\n\n")
        for problem in report.problems:
            print(f"Error: {problem}", file=sys.stderr)
    return 1 if report.problems else 0
