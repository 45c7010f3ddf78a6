"""The `mmsurg` command. Each subcommand's module parses, calls and prints."""

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from mmsurg.distributed.ranks import stop_others
from mmsurg.errors import UserError
from mmsurg.version import __version__

COMMANDS = (
    *("demo", "fit", "predict", "export", "phantom", "check", "convert", "prepare", "extract"),
    *("crossval", "sfpbench", "score", "compare", "explain", "configs", "cache"),
)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # All that was imported lasts until the end, so the collector need never walk it.
        gc.freeze()
    parser = argparse.ArgumentParser(prog="mmsurg", description="Surgical video on mmaction2.")
    parser.add_argument("--version", action="version", version=f"mmsurg {__version__}")
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="one that registers your own datasets or parts",
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f"{__name__}.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    args = parser.parse_args(argv)
    try:
        for module in args.modules:
            _import_own(module)
        return args.run(args) or 0
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        stop_others(str(error))
        return 1
    except KeyboardInterrupt:
        return 130


def _import_own(module: str) -> None:
    sys.path.append(".")
    try:
        import_module(module.removesuffix(".py"))
    except ImportError as error:
        raise UserError(f"--import {module}: {error}. Run this from its folder.") from error
