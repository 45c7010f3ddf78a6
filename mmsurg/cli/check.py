"""Show what a dataset holds, and every problem in it."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from functools import partial

from mmsurg.errors import listing
from mmsurg.output_folder import OutputFolder
from mmsurg.reporting.tables import text_table
from mmsurg.sources import SOURCES
from mmsurg.sources.check import check_dataset
from mmsurg.visualization.preview import write_preview


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", help=listing(SOURCES))
    parser.add_argument("root", nargs="?", help="default: $MMSURG_DATA/DATASET")
    parser.add_argument("--split", help="a split's name or file, whose videos must all be there")
    parser.add_argument("--videos", help="the folder of video files, if it is elsewhere")
    parser.add_argument("--quick", action="store_true", help="do not decode every frame")
    parser.add_argument(
        "--preview", action="store_true", help="save the frames at label boundaries"
    )
    parser.add_argument(
        "--out", default="work_dirs/preview", help="for those (default: %(default)s)"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: Namespace) -> int:
    folder = OutputFolder(args.out, "check", option=None)
    show = partial(write_preview, folder) if args.preview else None
    report = check_dataset(
        args.dataset,
        args.root,
        split=args.split,
        videos=args.videos,
        decode=not args.quick,
        show=show,
    )
    if show:
        report.notes.append(f"{args.out} has a page for each video without a problem. Open them.")
    if args.json:
        print(json.dumps(asdict(report), indent=2))
    else:
        rows = [
            (v.id, v.subset or "-", v.seconds, v.labelled_seconds, listing(v.pictures) or "-")
            for v in report.videos
        ]
        if rows:
            print(text_table(rows, ("video", "subset", "seconds", "labelled", "pictures")))
        for kind, lines in (("Note", report.notes), ("Problem", report.problems)):
            for line in lines:
                print(f"{kind}: {line}")
        print(f"Videos: {len(report.videos)}. Problems: {len(report.problems)}.")
    return 1 if report.problems else 0
