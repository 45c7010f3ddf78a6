"""Joining a video's truth and predictions on their frame numbers, or saying why they do not fit."""

from dataclasses import replace

import numpy as np

from mmsurg.errors import UserError
from mmsurg.scores.phase import Timeline
from mmsurg.sources import Source
from mmsurg.sources.alignment import first_frame, label_rate
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.pictures import END_TOLERANCE_SECONDS

# The predicted id of a moment that the model was not shown. One of -1 is a missing prediction.
UNSEEN = -2


def on_one_clock(
    source: Source, video_id: str, truth: LabelRows, predicted: LabelRows, fps: float | None
) -> tuple[LabelRows, LabelRows, float]:
    """Both in frames from 0, at the rate that is returned, and with no open end to the truth."""
    recording, pair = source.recording(video_id), [truth, predicted]
    first = source.first_frame_of(truth if truth.in_frames else predicted)
    if fps is None and recording is not None:
        # Each file may count the video's frames or its seconds.
        for index, rows in enumerate(pair):
            if rows.in_frames and label_rate(rows, recording) == 1:
                pair[index] = replace(rows.numbered(1, first_frame(rows)), in_frames=False)
    elif fps is None and source.name == "custom" and truth.in_frames != predicted.in_frames:
        counted = truth if truth.in_frames else predicted
        if counted.form == "spans":
            raise counted.fault(0, "these are frames, and the other file has seconds. Give --fps.")
    is_native = source.counts_frames or any(rows.in_frames for rows in pair)
    fps = fps or (source.frame_rate(video_id) if is_native else 1)
    truth, predicted = (rows.numbered(fps, first) for rows in pair)

    if (
        recording is not None
        and predicted.end / fps > recording.duration + END_TOLERANCE_SECONDS + 1
    ):
        raise predicted.fault(
            -1,
            f"the predictions last {predicted.end / fps:.0f} s, and the video "
            f"{recording.duration:.0f}. Number them by its frames or seconds, or give --fps.",
        )
    if np.isinf(truth.ends[-1]):
        end = recording.duration * fps if recording is not None else predicted.end
        truth = replace(truth, ends=np.r_[truth.ends[:-1], max(end, truth.end)])
    return truth, predicted, fps


def join(
    truth: LabelRows, true_ids: np.ndarray, predicted: LabelRows, ids: np.ndarray, fps: float
) -> Timeline:
    """Both sets of rows are in frames from 0. The coarser of the two decides what is scored."""
    points = [np.floor(rows.starts) for rows in (truth, predicted) if rows.form != "spans"]
    seconds = np.floor(np.arange(0, truth.end, fps) + 1e-6)
    frames = np.intersect1d(*points) if len(points) == 2 else points[0] if points else seconds
    # A time in seconds may fall inside its frame.
    labels, guesses = (
        rows.values_at(values, frames + (0 if rows.form == "spans" else 0.999))
        for rows, values in ((truth, true_ids), (predicted, ids))
    )
    wanted = seconds[truth.values_at(true_ids, seconds) >= 0]
    _require_span(truth, predicted, wanted, fps)
    _require_no_gap(predicted, wanted, frames[guesses != -1], fps)
    step = np.median(np.diff(frames)) if len(frames) > 1 else fps
    return Timeline(labels, guesses, rate=fps / step)


def _require_span(truth: LabelRows, predicted: LabelRows, wanted: np.ndarray, fps: float) -> None:
    if not wanted.size:
        return
    slack, last = END_TOLERANCE_SECONDS * fps, np.ceil(predicted.end) - 1
    is_short = predicted.ends[-1] + slack <= wanted[-1]
    # Sparse labels, and rows of start and end times, need not reach the video's end.
    is_whole = truth.form != "spans" and len(wanted) * fps > 0.9 * truth.end
    allowed = 1 if is_whole else 2 if truth.form == "spans" else 5
    is_long = predicted.starts[-1] >= allowed * truth.end + slack
    shifts = predicted.starts[[0, -1]] - truth.starts[[0, -1]]
    is_shifted = fps == 1 and "spans" not in (truth.form, predicted.form) and (shifts == 1).all()
    if not (is_short or is_long or is_shifted):
        return

    ratio = (predicted.starts[-1] + 1) / (truth.starts[-1] + 1) if is_whole else last / truth.end
    if is_shifted:
        cause = "They seem to be numbered from 1 and the labels from 0. Number them alike."
    elif ratio < 0.2:
        each = f"{fps:g} x t" if fps > 1 else "the video's own frame (or give --fps)"
        cause = f"They seem to count rows or seconds, not frames. Number second t as {each}."
    elif ratio > 5:
        cause = "They seem to count the video's frames, and the labels its seconds. Number them "
        cause += "alike, or give --fps if the labels are in seconds."
    else:
        cause = "One file is cut off, is for another video, or counts frames at another rate."
    raise UserError(
        f"{predicted.file}, line {predicted.lines[-1]}: the predictions end at frame "
        f"{predicted.starts[-1] if predicted.form != 'spans' else last:.0f}, but {truth.file} ends "
        f"at frame {truth.starts[-1] if truth.form != 'spans' else truth.end:.0f}. {cause}"
    )


def _require_no_gap(
    predicted: LabelRows, wanted: np.ndarray, frames: np.ndarray, fps: float
) -> None:
    """Each labelled second needs a row, so that none drops out of the score unnoticed."""
    if wanted.size and not frames.size:
        raise predicted.fault(
            0,
            "no predicted frame is in the labels too. They may be numbered from 1 and the labels "
            "from 0, or have been sampled at other frames. Number them as the labels are.",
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
