"""Find and train the best phase model for a folder of labelled videos."""

import json
import shlex
from argparse import ArgumentParser, Namespace

from mmsurg.apis import fit
from mmsurg.cli.options import add_options
from mmsurg.errors import listing
from mmsurg.fitting.report import more_videos_advice
from mmsurg.models.encoders import DEFAULT_ENCODER, ENCODERS
from mmsurg.reporting.tables import text_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", help="the folder of a custom dataset")
    parser.add_argument("--out", required=True, help="for model.pth, report.html and the rest")
    parser.add_argument("--causal", action="store_true", help="a model that can run live")
    parser.add_argument("--track", default="phase", help="the labels to learn (default: phase)")
    parser.add_argument("--encoder", help=f"{listing(ENCODERS, 20)} (default: {DEFAULT_ENCODER})")
    parser.add_argument("--features", metavar="DIR", help=".npy files, in place of an encoder")
    parser.add_argument("--json", action="store_true", help="print the report's figures as JSON")
    add_options(parser)


def run(args: Namespace) -> None:
    result = fit(
        args.data,
        args.out,
        causal=args.causal,
        track=args.track,
        encoder=args.encoder,
        features=args.features,
        options=args.cfg_options,
    )
    summary, expected = result.summary, result.summary["expected"]
    if args.json:
        print(json.dumps(summary, indent=2))
        return
    rows = [
        (row["title"], *(f"{row[score]:.1f}" for score in ("accuracy", "jaccard", "edit")))
        for row in summary["candidates"].values()
    ]
    low, high = expected["interval"]
    example = "VIDEO" if summary["encoder"] else "FEATURES.npy"
    print(
        text_table(rows, ("candidate", "accuracy", "jaccard", "edit")),
        f"Chosen: {summary['candidates'][summary['chosen']]['title']}. On new videos, expect an "
        f"accuracy of {expected['accuracy']:.0f}% (95% interval {low:.0f} to {high:.0f}).",
        f"Would more videos help? {more_videos_advice(summary['learning_curve'])}",
        f"The report is {result.report}",
        f"Next: mmsurg predict {shlex.quote(str(result.checkpoint))} {example} --out results",
        sep="\n",
    )
