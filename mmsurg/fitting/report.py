"""A fit's report: one HTML page that needs no script and no network."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmsurg.models.encoders import ENCODERS
from mmsurg.reporting.colours import class_colours
from mmsurg.scores.segments import runs
from mmsurg.visualization.pages import clock, render

WORST_VIDEOS = 5
_VERDICTS = {
    "yes": "Yes: more labelled videos would help.",
    "probably": "Probably: more labelled videos should help.",
    "little": "Only a little: the curve has flattened. Check the labels of the worst videos first.",
    "unknown": "These videos cannot tell whether more would help.",
}


def more_videos_advice(curve: Mapping[str, Any]) -> str:
    if "gain" not in curve:
        return f"{_VERDICTS['unknown']} A learning curve takes at least three patients."
    before, after = (point["patients"] for point in curve["points"][-2:])
    low, high = curve["interval"]
    return (
        f"{_VERDICTS[curve['verdict']]} Training on {after} patients and not {before} changed the "
        f"accuracy by {curve['gain']:+.1f} points (95% interval {low:+.1f} to {high:+.1f})."
    )


def render_report(
    figures: Mapping[str, Any], truths: Mapping[str, np.ndarray], decoded: Mapping[str, np.ndarray]
) -> str:
    """`truths` and `decoded` have each video's class id, or -1, for every second."""
    accuracies, confusion = figures["held_out"]["per_video"], figures["held_out"]["confusion"]
    worst = [
        {
            "name": name,
            "accuracy": accuracies[name],
            "seconds": len(decoded[name]),
            "ribbons": {"True": _segments(truths[name]), "Predicted": _segments(decoded[name])},
        }
        for name in sorted(accuracies, key=accuracies.get)[:WORST_VIDEOS]
    ]
    return render(
        "mmsurg.fitting",
        "report.html",
        **figures,
        named_encoder=ENCODERS.get(figures["encoder"]),
        advice=more_videos_advice(figures["learning_curve"]),
        shares=[[100 * count / max(sum(row), 1) for count in row] for row in confusion],
        colours=class_colours(len(figures["classes"])),
        worst=worst,
        clock=clock,
    )


def _segments(ids: np.ndarray) -> list[tuple[int, int, int]]:
    return [(a, b, ids[a]) for a, b in zip(*runs(ids), strict=True) if ids[a] >= 0]
