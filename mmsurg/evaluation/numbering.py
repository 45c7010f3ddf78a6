"""Which moment of the video each row of the labels and of the predictions stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mmsurg.errors import listing
from mmsurg.media import Frames
from mmsurg.sources import Source
from mmsurg.sources.alignment import fit_to_video, label_rate
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows
from mmsurg.sources.formats.row_times import UNSTATED
from mmsurg.sources.pictures import END_TOLERANCE_SECONDS

_ROUNDING = 1e-6
_MOST_FPS = 60


@dataclass(frozen=True)
class Numbered:
    """A file's rows, and how their numbers turn into seconds.

    Args:
        rows: One track of the file.
        rate: How much the numbers grow in a second.
        first: The number at the start of the video.
    """

    rows: LabelRows
    rate: float
    first: float = 0

    def seconds(self, number: float) -> float:
        return float(number - self.first) / self.rate

    @property
    def end(self) -> float:
        return self.seconds(self.rows.end)

    @property
    def step(self) -> float:
        starts = self.rows.starts
        return float(np.median(np.diff(starts))) if len(starts) > 1 else self.rate

    def in_frames(self, fps: float) -> LabelRows:
        """In frames from 0, at `fps`."""
        starts, ends = ((n - self.first) / self.rate for n in (self.rows.starts, self.rows.ends))
        if starts[0] < 0:
            raise self.rows.fault(
                0, f"the numbers start from {self.first:g} here. Renumber, or give --first-number."
            )
        return replace(self.rows, in_frames=False, starts=starts, ends=ends).numbered(fps)


@dataclass(frozen=True)
class Pair:
    """One video's labels and predictions.

    Args:
        truth: The labels.
        predicted: The predictions.
        recording: The video's pictures, if they are at hand.
    """

    truth: Numbered
    predicted: Numbered
    recording: Frames | None

    @property
    def duration(self) -> float | None:
        return self.recording.duration if self.recording else None

    def is_in_gap(self, seconds: np.ndarray) -> np.ndarray:
        if self.recording is None:
            return np.zeros(len(seconds), bool)
        return ~self.recording.has(seconds) & (seconds < self.recording.duration)

    @property
    def length(self) -> float:
        """The video's, as far as it is known."""
        is_open = np.isinf(self.truth.rows.ends[-1])
        return self.duration or (np.inf if is_open else self.truth.end)

    @property
    def fps(self) -> float:
        """A rate that is fine enough for the rows of both files."""
        files = (self.truth, self.predicted)
        timed = (f for f in files if not f.rows.in_frames and f.rows.form != "spans")
        rates = [f.rate for f in files if f.rows.in_frames]
        return max([1, *rates, *(min(round(1 / f.step), 1000) for f in timed)])


class Notes:
    """What was inferred from the files, said once for all the videos that it holds for.

    Args:
        videos: How many videos are scored. A note that holds for all of them names none.
    """

    def __init__(self, videos: int) -> None:
        self._count, self._videos = videos, dict[str, list[str]]()

    def add(self, text: str, *video_ids: str) -> None:
        self._videos.setdefault(text, []).extend(video_ids)

    def texts(self) -> list[str]:
        return [
            f"{listing(ids, 5)}: {text}" if 0 < len(ids) < self._count else text
            for text, ids in self._videos.items()
        ]


def number_rows(
    source: Source,
    files: Mapping[str, tuple[LabelRows, LabelRows]],
    label_fps: float | None,
    prediction_fps: float | None,
    first_number: float | None,
) -> tuple[dict[str, Pair], list[str]]:
    """Each video's pair, and a note on all that no option, header or dataset settled."""
    notes = Notes(len(files))
    pairs = {
        video_id: _with_rates(source, video_id, *rows, label_fps, prediction_fps, notes)
        for video_id, rows in files.items()
    }
    if all(map(_labels_count_seconds_from_1, pairs.values())):
        notes.add("The labels' seconds are read as numbered from 1, since only that fits.")
        pairs = {key: replace(p, truth=replace(p.truth, first=1)) for key, p in pairs.items()}
    numbered = {key: pair for key, pair in pairs.items() if files[key][1].form != "list"}
    if first_number is None:
        first_number = _first_number(list(numbered.values()), notes)
    if first_number is not None:
        for key, pair in numbered.items():
            pairs[key] = replace(pair, predicted=replace(pair.predicted, first=first_number))
    for key, pair in pairs.items():
        if pair.is_in_gap(np.arange(pair.duration or 0)).any():
            notes.add("Seconds in which the video has no frame are not scored.", key)
        if pair.predicted.end > pair.length + END_TOLERANCE_SECONDS + 1:
            if not (prediction_fps or label_fps):
                _require_known_rate(pair)
            notes.add(
                "The predictions go on after the labels end, and the rest is not scored.", key
            )
    return pairs, notes.texts()


def _require_known_rate(pair: Pair) -> None:
    """Frames that outlast rows of starts and ends may do so only because their rate is higher."""
    truth, predicted = pair.truth, pair.predicted
    is_assumed = predicted.rows.in_frames and predicted.rows.form != "list" and not pair.recording
    if is_assumed and truth.rows.form == "spans":
        raise predicted.rows.fault(
            -1,
            f"at {predicted.rate:g} a second the predictions last {predicted.end:.0f} s, and "
            f"{truth.rows.file} {truth.end:.0f}. If the labels stop early, give --prediction-fps "
            f"{predicted.rate:g}. If not, give the predictions' own rate.",
        )


def _with_rates(
    source: Source,
    video_id: str,
    true_rows: LabelRows,
    rows: LabelRows,
    label_fps: float | None,
    prediction_fps: float | None,
    notes: Notes,
) -> Pair:
    recording = source.recording(video_id)
    duration, native = recording.duration if recording else None, source.frame_rate(video_id)
    has_no_rate = source.name == "custom" and not recording
    if not recording and (step := _step_in_the_same_frames(true_rows, rows)):
        if not rows.in_frames:
            notes.add("The predicted times are read as frames, since only that fits.", video_id)
            rows = replace(rows, in_frames=True, open_unit="")
        if has_no_rate and not (label_fps or prediction_fps):
            # Here the rate only tells when a row is missing.
            native = min(step, _MOST_FPS)

    def in_its_unit(own: LabelRows, whose: str) -> LabelRows:
        own, unit = fit_to_video(own, recording) if own.open_unit else (own, "")
        if unit:
            notes.add(f"The {whose} times are read in {unit}, to fit the video.", video_id)
        return own

    def numbered(own: LabelRows, fps: float | None, first: int, whose: str) -> Numbered:
        if not own.in_frames:
            return Numbered(own, 1)
        rate = fps or (label_rate(own, recording) if recording else native)
        if recording and not fps:
            notes.add(f"The {whose} are read at {rate:g} a second, to fit the video.", video_id)
        return Numbered(own, rate, first)

    true_rows, rows = in_its_unit(true_rows, "labels'"), in_its_unit(rows, "predicted")
    first = source.first_frame_of(true_rows) if true_rows.in_frames else source.first_frame
    if first != source.first_frame:
        notes.add(f"The labels' frames are read as numbered from {first}.", video_id)
    truth = numbered(true_rows, label_fps, first, "labels' frames")
    if rows.form == "list":
        predicted, reading = _bare_labels(rows, truth, prediction_fps, duration, native)
        notes.add(f"The predictions have no numbers, and are read as {reading}.", video_id)
        return Pair(truth, predicted, recording)

    if source.name == "custom" and rows.form == "spans" and source.first_frame_of(rows) > first:
        notes.add("The predicted frames are read as numbered from 1.", video_id)
        first = 1
    pair = Pair(truth, numbered(rows, prediction_fps, first, "predicted frames"), recording)
    if has_no_rate and true_rows.in_frames != rows.in_frames:
        counted, fps = (true_rows, label_fps) if true_rows.in_frames else (rows, prediction_fps)
        other = pair.predicted if true_rows.in_frames else pair.truth
        # At two frames a second or more, the rows would cover the other file too.
        fits_a_rate = counted.end >= max(2 * other.end - 2, other.end + END_TOLERANCE_SECONDS + 1)
        if not fps and (counted.form == "spans" or fits_a_rate):
            raise counted.fault(0, "these are frames, and the other file has seconds. Give --fps.")
        if not fps:
            notes.add("Frame numbers are read as seconds, since only that fits.", video_id)
    return pair


def _step_in_the_same_frames(true_rows: LabelRows, rows: LabelRows) -> float | None:
    """The coarser file's step, if both are samples of frames and end alike."""
    # `numpy.savetxt` writes frame 25 as 2.5e+01, which without a header passes for seconds.
    may_be_frames = rows.in_frames or (rows.open_unit == UNSTATED and not (rows.starts % 1).any())
    if not (may_be_frames and true_rows.in_frames and rows.form == true_rows.form == "points"):
        return None
    step = max(Numbered(own, 1).step for own in (true_rows, rows))
    return step if abs(rows.end - true_rows.end) <= (END_TOLERANCE_SECONDS + 1) * step else None


def _bare_labels(
    rows: LabelRows, truth: Numbered, fps: float | None, duration: float | None, native: float
) -> tuple[Numbered, str]:
    """Labels without numbers, whose count must show what they stand for; and that, in words."""
    count, length = len(rows.starts), duration or truth.end
    is_alike = truth.rows.form != "spans" and count == len(truth.rows.starts)
    if is_alike and fps in (None, truth.rate):
        places = {name: getattr(truth.rows, name) for name in ("starts", "ends", "in_frames")}
        return replace(truth, rows=replace(rows, **places)), "one for each row of the labels"
    rates = {1, native, truth.rate}
    fitting = [rate for rate in rates if abs(count / rate - length) <= END_TOLERANCE_SECONDS]
    if not fps and len(fitting) != 1:
        raise rows.fault(
            -1,
            f"there are {count} labels without frame numbers, and {truth.rows.file} has "
            f"{len(truth.rows.starts)} rows. One file is cut off or is for another video. If "
            "not, say how many labels make a second with --prediction-fps.",
        )
    rate = fps or fitting[0]
    return Numbered(rows, rate), f"{rate:g} a second"


def _labels_count_seconds_from_1(pair: Pair) -> bool:
    rows, predicted = pair.truth.rows, pair.predicted
    if rows.in_frames or rows.form != "points" or rows.starts[0] != 1:
        return False
    is_whole = predicted.rows.starts[0] == predicted.first and np.isfinite(predicted.rows.ends[-1])
    length = pair.duration or (predicted.end if is_whole else np.inf)
    return bool(length <= rows.starts[-1] < length + 1)


def _first_number(pairs: list[Pair], notes: Notes) -> float | None:
    """The predictions' number for the video's start, if it is not the labels' or the dataset's.

    Rows that start at 1 are numbered from 1, or lack the first moment. Their ends tell which.
    """
    pairs = [pair for pair in pairs if pair.predicted.rows.form == "points"]
    if not pairs:
        return None
    lowest = min(pairs, key=lambda pair: pair.predicted.rows.starts[0] - pair.predicted.first)
    predicted, truth = lowest.predicted, lowest.truth
    start = float(predicted.rows.starts[0])
    if start == predicted.first or start - predicted.first not in (-1, 1, predicted.step):
        return None

    def fits(first: float) -> bool:
        """Whether no video's last row would lie beyond its end."""
        lasts = ((p.predicted.rows.starts[-1] - first) / p.predicted.rate for p in pairs)
        return all(last < p.length - _ROUNDING for last, p in zip(lasts, pairs, strict=True))

    is_labelled = np.array([name.lower() not in NO_LABEL for name in truth.rows.names])
    true_start = truth.seconds(truth.rows.starts[is_labelled[truth.rows.codes].argmax()])
    starts_alike = abs(true_start - predicted.seconds(start)) < _ROUNDING
    # As when the labels have the frames 0, 25, 50 and the predictions 1, 26, 51.
    is_between = (
        truth.rows.form == "points"
        and truth.rate == predicted.rate
        and not np.isin(
            predicted.rows.starts - predicted.first, truth.rows.starts - truth.first
        ).any()
    )
    if fits(start) and (start < predicted.first or is_between or not fits(predicted.first)):
        notes.add(f"The predictions are read as numbered from {start:g}, since only that fits.")
        return start
    if start < predicted.first:
        raise predicted.rows.fault(
            0,
            f"the rows start at {start:g} and those of {truth.rows.file} at {predicted.first:g}, "
            "but their ends are not one apart. Number them alike.",
        )
    if start == predicted.rate == 1 and not starts_alike:
        raise predicted.rows.fault(
            0,
            "the rows start at 1, and their end does not show why. Give --first-number 1 if they "
            "are numbered from 1, or --first-number 0 if the first second has no prediction.",
        )
    if not starts_alike:
        notes.add(
            f"The predictions start at {start:g}, and are read as numbered from "
            f"{predicted.first:g}, like the labels. --first-number changes that."
        )
    return None
