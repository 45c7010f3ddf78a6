"""Score a folder of phase predictions against a folder of labels."""

import json
from argparse import ArgumentParser, Namespace

from mmsurg.errors import listing
from mmsurg.evaluation import score_folders, score_tables
from mmsurg.sources import SOURCES, SUBSETS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("truth", help="a dataset's folder, a folder of label files, or a custom sheet")
    add("predictions", help="a folder with a file of frame,label rows for each video, or one sheet")
    add("--dataset", required=True, help=listing(SOURCES))
    add("--subset", nargs="+", default=(), choices=SUBSETS, help="default: every labelled video")
    add("--split", help="the name or file of the split that --subset refers to")
    add("--track", default="phase", help="default: %(default)s")
    add("--fps", type=float, help="frame numbers in a second (default: the dataset's)")
    add("--prediction-fps", type=float, metavar="FPS", help="the same for the predictions alone")
    add("--first-number", type=int, metavar="N", help="the predictions' frame or second at 0 s")
    add("--background", nargs="+", default=(), metavar="CLASS", help="these form no segments")
    add("--per-phase", action="store_true", help="print each phase's scores too")
    add("--per-video", action="store_true", help="print each video's scores too")
    add("--json", action="store_true", help="print all scores as JSON")


def run(args: Namespace) -> None:
    names = ("track", "split", "fps", "prediction_fps", "first_number", "background")
    options = {name: vars(args)[name] for name in names}
    scores = score_folders(
        args.truth, args.predictions, args.dataset, subsets=args.subset, **options
    )
    if args.json:
        print(json.dumps(scores, indent=2))
    else:
        print(score_tables(scores, per_phase=args.per_phase, per_video=args.per_video))
