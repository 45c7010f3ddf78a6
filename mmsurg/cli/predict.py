"""Run a checkpoint on videos: timelines, subtitles and a report, or JSON lines as they come."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace

from mmsurg.apis import Predictor, predict_files
from mmsurg.errors import UserError
from mmsurg.media.live import follow
from mmsurg.upstream.mixed_precision import DTYPES


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint")
    add("inputs", nargs="+", metavar="INPUT", help="a video, or a folder of videos or 1 fps images")
    add("--out", help="the folder for the results (default: predictions)")
    add("--labels", help="a label file or sheet, or a folder of them, for the truth in the report")
    add("--join", action="store_true", help="each INPUT is a folder with the parts of one video")
    add("--pictures", action="store_true", help="put frames, which may show people, in the report")
    add(
        "--live",
        action="store_true",
        help="follow a growing file, a pipe (-), camera:0 or an address, and print JSON lines",
    )
    add("--wait", type=float, default=10, help="with --live, stop after so many idle seconds (10)")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--dtype", choices=DTYPES, help="the backbone's (default: bfloat16 where that is quicker)")


def run(args: Namespace) -> int:
    if args.live and len(args.inputs) > 1:
        raise UserError("--live follows one source. Start it once for each.")
    if args.live and (args.out or args.labels or args.pictures or args.join):
        raise UserError(
            "--live only prints JSON lines. Leave out --out, --labels, --join and --pictures."
        )
    if not args.live and any("://" in text for text in args.inputs):
        raise UserError("An address is followed as it plays. Add --live.")
    predictor = Predictor.from_checkpoint(args.checkpoint, device=args.device, dtype=args.dtype)
    if args.live:
        return _print_lines(predictor, args.inputs[0], args.wait)
    options, failures = {"labels": args.labels, "pictures": args.pictures, "join": args.join}, 0
    for outcome in predict_files(predictor, args.inputs, args.out or "predictions", **options):
        if outcome.error:
            failures += 1
            print(f"Error: {outcome.error}", file=sys.stderr)
        elif outcome.files:
            print(f"{outcome.recording}: {outcome.files[-1]}, with .csv, .json and .srt beside it")
        print(*(f"Note: {note}\n" for note in outcome.notes), sep="", end="")
    return 1 if failures else 0


def _print_lines(predictor: Predictor, source: str, patience: float) -> int:
    stream = predictor.stream()
    for note in predictor.notes("video"):
        print(f"Note: {note}", file=sys.stderr)
    try:
        for time, frame in follow(source, patience=patience):
            for answer in stream.feed(frame, time):
                print(json.dumps(answer.plain() | {"checkpoint": predictor.digest}), flush=True)
    except BrokenPipeError:
        # The reader has had enough. Python would complain again as it flushed at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
