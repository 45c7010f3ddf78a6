"""Paired differences between tested runs, with intervals."""

import json
from argparse import ArgumentParser, Namespace

from mmsurg.apis import compare


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a folder with the test results of one or more seeds; the first is the reference",
    )
    parser.add_argument("--json", action="store_true", help="print the table as JSON")


def run(args: Namespace) -> None:
    table = compare(args.runs)
    print(json.dumps(table.plain(), indent=2) if args.json else table.text())
