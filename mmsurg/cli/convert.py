"""Turn label files into plain ones in seconds, and show how each column was read."""

from argparse import ArgumentParser, Namespace

from mmsurg.apis import convert
from mmsurg.errors import listing
from mmsurg.sources.formats.read_options import ROLES, UNITS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a table, an annotation file, or a folder")
    add("--out", required=True, metavar="DIR", help="gets a file for each video")
    add(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=TITLE",
        help=f"what a column holds: {listing(ROLES)}. TITLE may be its position, from 1",
    )
    add("--unit", default="", help=f"of the times: {listing(UNITS)} (default: the header's)")
    add("--fps", type=float, metavar="N", help="frame numbers in a second")


def run(args: Namespace) -> None:
    parts = (text.partition("=") for text in args.column)
    columns = [(role.strip().lower(), title.strip()) for role, _, title in parts]
    done = convert(args.inputs, args.out, columns=columns, unit=args.unit, fps=args.fps)
    alike: dict[tuple[str, ...], list[str]] = {}
    for file, readings in done.readings.items():
        alike.setdefault(tuple(readings), []).append(str(file))
    for sentences, files in alike.items():
        print(f"{listing(files, 3)}:", *sentences, sep="\n  ")
    if done.skipped:
        print(f"Not read, as they are no label files: {listing(done.skipped)}.")
    print(f"Wrote {listing(done.files, 4)}." if done.files else "There are no labels to write.")
