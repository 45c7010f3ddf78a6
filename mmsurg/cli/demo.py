"""Train and test on phantom data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmsurg.apis import run_demo


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("work_dirs/demo"), help="default: %(default)s"
    )


def run(args: Namespace) -> None:
    print("", *run_demo(args.folder), sep="\n\n")
    print("\nThese scores are on synthetic data, and say nothing about real surgery.")
    print(f"{args.folder} holds the models surgfutr_ts.pth and hid_ssm.pth, and figures/")
