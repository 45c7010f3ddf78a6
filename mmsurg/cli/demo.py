"""Train and test on phantom data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmsurg.apis import run_demo


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("work_dirs/demo"), help="default: %(default)s"
    )


def run(args: Namespace) -> None:
    print(f"\n{run_demo(args.folder).table()}\n")
    print("These scores are on synthetic data, and say nothing about real surgery.")
    print(f"The trained student is {args.folder / 'surgfutr_ts.pth'}")
