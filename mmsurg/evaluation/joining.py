"""Joining a video's truth and predictions on their moments, or saying why they do not fit."""

from dataclasses import replace

import numpy as np

from mmsurg.evaluation.numbering import Pair
from mmsurg.scores.phase import Timeline
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.pictures import END_TOLERANCE_SECONDS

# The predicted id of a moment that the model was not shown. One of -1 is a missing prediction.
UNSEEN = -2


def join(pair: Pair, true_ids: np.ndarray, ids: np.ndarray) -> Timeline:
    """The ids are those of each file's rows. The coarser of the two decides what is scored."""
    if (ids == -1).all() and (true_ids >= 0).any():
        raise pair.predicted.rows.fault(0, "no row has a label. Save the predictions again.")
    fps = pair.fps
    truth, predicted = pair.truth.in_frames(fps), pair.predicted.in_frames(fps)
    if pair.duration and predicted.end / fps > pair.duration + END_TOLERANCE_SECONDS + 1:
        raise predicted.fault(
            -1,
            f"the predictions last {predicted.end / fps:.0f} s, and the video "
            f"{pair.duration:.0f}. {_cause(pair, pair.duration)}",
        )
    if np.isinf(truth.ends[-1]):
        end = pair.duration * fps if pair.duration else predicted.end
        truth = replace(truth, ends=np.r_[truth.ends[:-1], max(end, truth.end)])

    points = [np.floor(rows.starts) for rows in (truth, predicted) if rows.form != "spans"]
    seconds = np.floor(np.arange(0, truth.end, fps) + 1e-6)
    frames = np.intersect1d(*points) if len(points) == 2 else points[0] if points else seconds
    # A time in seconds may fall inside its frame.
    labels, guesses = (
        rows.values_at(values, frames + (0 if rows.form == "spans" else 0.999))
        for rows, values in ((truth, true_ids), (predicted, ids))
    )
    wanted = seconds[truth.values_at(true_ids, seconds) >= 0]
    if wanted.size and not _end_alike(truth, predicted, wanted, fps):
        raise predicted.fault(
            -1,
            f"the predictions end at {_place(pair.predicted.rows)}, but {truth.file} ends at "
            f"{_place(pair.truth.rows)}. {_cause(pair, truth.end / fps)}",
        )
    _require_no_gap(predicted, wanted[~pair.is_in_gap(wanted / fps)], frames[guesses != -1], fps)
    labels[pair.is_in_gap(frames / fps)] = -1
    step = np.median(np.diff(frames)) if len(frames) > 1 else fps
    return Timeline(labels, guesses, rate=fps / step)


def _end_alike(truth: LabelRows, predicted: LabelRows, wanted: np.ndarray, fps: float) -> bool:
    slack = END_TOLERANCE_SECONDS * fps
    # Sparse labels, and rows of start and end times, need not reach the video's end.
    is_whole = truth.form != "spans" and len(wanted) * fps > 0.9 * truth.end
    allowed = 1 if is_whole else 2 if truth.form == "spans" else 5
    is_short = predicted.ends[-1] + slack <= wanted[-1]
    return not is_short and bool(predicted.starts[-1] < allowed * truth.end + slack)


def _place(rows: LabelRows) -> str:
    last = rows.end if rows.form == "spans" else rows.starts[-1]
    return f"frame {last:.0f}" if rows.in_frames else f"{last:.0f} s"


def _cause(pair: Pair, length: float) -> str:
    """Why the predictions do not last `length` seconds, with the option that would make them."""
    predicted = pair.predicted
    if not predicted.rows.in_frames:
        rate = " If the labels count frames at another rate, give it with --fps."
        return "One file is cut off, or is for another video." + rate * pair.truth.rows.in_frames
    exact = predicted.rate * predicted.end / length
    fps, cause = round(exact), "One file is cut off, is for another video, or has another rate."
    if abs(exact - fps) * length > END_TOLERANCE_SECONDS * fps:
        return f"{cause} Give the labels' rate with --fps, and the other with --prediction-fps."
    if fps == 1:
        cause = "They seem to count rows or seconds, not frames."
    advice = f"{cause} If they have {fps} a second, give --prediction-fps {fps}."
    if pair.truth.rows.in_frames:
        advice += f" If the labels do not have {pair.truth.rate:g}, give their rate with --fps."
    return advice


def _require_no_gap(
    predicted: LabelRows, wanted: np.ndarray, frames: np.ndarray, fps: float
) -> None:
    """Each labelled second needs a row, so that none drops out of the score unnoticed."""
    if wanted.size and not frames.size:
        raise predicted.fault(
            0,
            "no predicted frame is in the labels too. They may have been sampled at other frames. "
            "Number them as the labels are, or give --first-number.",
        )
    following = np.r_[frames, np.inf][np.searchsorted(frames, wanted)]
    missed = wanted[following >= wanted + np.ceil(fps)]
    slack = END_TOLERANCE_SECONDS * fps
    if missed.size and frames[0] <= wanted[0] + slack:
        missed = missed[missed > frames[0]]
    if missed.size and frames[-1] >= wanted[-1] - slack:
        missed = missed[missed < frames[-1]]
    if missed.size:
        row = min(int(np.searchsorted(predicted.starts, missed[0])), len(predicted.starts) - 1)
        raise predicted.fault(
            row,
            f"{len(missed)} labelled seconds have no prediction, the first at "
            f"{missed[0] / fps:.0f} s. Give one for each second, on a frame that the labels have.",
        )
