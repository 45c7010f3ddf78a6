"""Write a synthetic dataset in a real dataset's format."""

import inspect
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from mmsurg.errors import listing
from mmsurg.phantom import write_phantom
from mmsurg.sources import SOURCES

OPTIONS = {
    "videos": "how many surgeries",
    "seconds": "their mean length",
    "height": "of the pictures, in pixels",
    "seed": "another seed gives other surgeries",
    "cues": "instruments come in before they act, and withdraw as they end",
    "mp4": "write videos; without it there are only 1 fps images",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", help=listing(SOURCES))
    parser.add_argument("folder", help="a new or empty folder, such as data/cholect50")
    for name, meaning in OPTIONS.items():
        default = inspect.signature(write_phantom).parameters[name].default
        text = f"{meaning} (default: {default})"
        if isinstance(default, bool):
            parser.add_argument(
                f"--{name}", action=BooleanOptionalAction, default=default, help=text
            )
        else:
            parser.add_argument(f"--{name}", type=int, default=default, help=text)


def run(args: Namespace) -> None:
    split = write_phantom(args.dataset, args.folder, **{name: vars(args)[name] for name in OPTIONS})
    sizes = ", ".join(f"{len(ids)} {subset}" for subset, ids in split.items())
    print(f"{args.folder} holds {args.videos} synthetic surgeries ({sizes}).")
    print(f"Use them with --cfg-options data.root={args.folder}")
