"""Train and test on phantom data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmsurg.demo.run import run_demo


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("work_dirs/demo"), help="default: %(default)s"
    )


def run(args: Namespace) -> None:
    tables = run_demo(args.folder)
    print(f"\nOpen {args.folder / 'report.html'}. Beside it are sample.mp4, surgfutr_ts.pth,")
    print("hid_ssm.pth, forecaster.pth, figures/ and sfpbench/.\n")
    print(*tables, sep="\n\n")
