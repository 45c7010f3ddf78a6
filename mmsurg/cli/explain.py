"""Draw what an HID-SSM attends to in a video: its matrix mixer and its timescales."""

from argparse import ArgumentParser, Namespace

from mmsurg.apis import explain


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint")
    add("video", help="a video, a folder of 1 fps images, or a .npy file of features")
    add("--out", required=True, help="the folder for the figures")
    add("--labels", help="the video's label file, for a ribbon of the truth")
    add("--at", nargs="+", type=int, default=(), metavar="SECOND", help="whose weights to draw")
    add("--format", choices=("png", "pdf", "svg"), default="png", help="default: %(default)s")


def run(args: Namespace) -> None:
    options = {"labels": args.labels, "at": args.at, "suffix": args.format}
    print(*explain(args.checkpoint, args.video, args.out, **options), sep="\n")
