"""Copy the shipped configs into your own project."""

from argparse import ArgumentParser, Namespace

from mmsurg.apis import copy_configs
from mmsurg.upstream.stock_tools import stock_tool


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", help="such as configs")


def run(args: Namespace) -> None:
    print(f"Copied {len(copy_configs(args.folder))} configs to {args.folder}. mmaction2 runs them:")
    print(f"  python {stock_tool('train.py')} CONFIG")
    print(f"  python {stock_tool('test.py')} CONFIG CHECKPOINT")
