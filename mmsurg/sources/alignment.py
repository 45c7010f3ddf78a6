"""A label for each second, from rows whose unit or numbering only their video can tell."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mmsurg.errors import UserError
from mmsurg.media import Frames, ImageFolder, Video
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows
from mmsurg.sources.formats.presence import PresenceRows
from mmsurg.sources.formats.row_times import CLOCK, UNSTATED, includes_last
from mmsurg.sources.formats.time_columns import DROP_FRAME_TIMECODE, STORED_AS_HOURS, TIMECODE
from mmsurg.sources.pictures import END_TOLERANCE_SECONDS

# The share of the video that rows must cover. Minutes that were read as seconds cover far less.
_LEAST_COVER, _LEAST_LAST_START = 0.5, 0.05
# Another unit is taken without asking only if the rows then end near the video's end.
_LEAST_COVER_FOR_GUESS = 0.8
_USUAL_RATES = (25, 30, 24, 50, 60, 30000 / 1001, 24000 / 1001, 60000 / 1001)


def first_frame(rows: LabelRows) -> int:
    return int(rows.in_frames and rows.form != "list" and rows.starts[0] == 1)


def label_rate(rows: LabelRows, pictures: Frames | None) -> float:
    """Frame numbers count the video's own frames or its seconds: whichever fits its length."""
    if not rows.in_frames or pictures is None:
        return 1
    end = max(rows.end, rows.reach)
    if pictures.rate == 1 and end > 2 * pictures.duration + END_TOLERANCE_SECONDS:
        return _rate_beside_images(rows, pictures)
    if rows.form == "spans":
        # The header says frames. They are those of 1 fps images only if the video's cannot be.
        is_seconds = _fits(rows, 1, pictures) and not _fits(rows, 1 / pictures.rate, pictures)
        return 1 if is_seconds else pictures.rate
    return pictures.rate if end / pictures.duration > math.sqrt(pictures.rate) else 1


def fit_to_video(rows: LabelRows, pictures: Frames | None) -> tuple[LabelRows, str]:
    """The rows with their `open_unit` settled, and the unit if the video's length chose it."""
    unit, settled = rows.open_unit, replace(rows, open_unit="")
    if unit in (TIMECODE, DROP_FRAME_TIMECODE):
        rate = pictures.rate if pictures else 1
        return (_from_timecodes(rows, rate) if rate > 1 else settled), ""
    if unit == STORED_AS_HOURS and pictures is None:
        raise rows.unclear(
            -1,
            "all times end in :00, as when Excel takes mm:ss for hours and minutes. If they are "
            "whole minutes, write (hh:mm:ss) in the header. If Excel changed them, run:",
            unit="mm:ss",
        )
    if pictures is None or rows.reach <= pictures.duration + END_TOLERANCE_SECONDS + 1:
        return settled, ""
    if not (scales := _other_units(rows, pictures)):
        # The check of the lengths says what is wrong.
        return settled, ""
    name, scale = next(iter(scales.items()))
    is_near = rows.reach * scale >= _LEAST_COVER_FOR_GUESS * pictures.duration
    if len(scales) > 1 or not (unit == STORED_AS_HOURS or (unit == UNSTATED and is_near)):
        raise _wrong_unit(rows, pictures, name)
    if name == "frames":
        ends = rows.ends + includes_last(rows.starts, rows.ends)
        return replace(settled, in_frames=True, ends=ends), name
    starts, ends = (np.round(times * scale, 6) for times in (rows.starts, rows.ends))
    return replace(settled, starts=starts, ends=ends, reach=rows.reach * scale), name


def check_units(tracks: Collection[LabelRows], pictures: Frames | None) -> list[str]:
    """What the video's length showed about its tracks' units. It refuses those that do not fit."""
    if pictures is None:
        return []
    fitted, notes = [fit_to_video(rows, pictures) for rows in tracks], set()
    for original, (rows, name) in zip(tracks, fitted, strict=True):
        if name:
            notes.add(f"The times are read in {name}, the only unit in which they fit the video.")
        elif original.open_unit == UNSTATED and (names := [name for _, name in fitted if name]):
            raise _wrong_unit(original, pictures, names[0])
        if rows.in_frames:
            rate = label_rate(rows, pictures)
            counted = "seconds" if rate == 1 else f"frames at {rate:.4g} a second"
            notes.add(f"The frame numbers fit the video as {counted}, from {first_frame(rows)}.")
    # A track of events may be short, but not all tracks.
    longest = max(tracks, key=lambda rows: (rows.in_frames, rows.reach))
    if not notes and not _fits(longest, 1, pictures) and "min" in _other_units(longest, pictures):
        # 12.30 and 45.10 are more likely minutes and seconds than fractions of a minute.
        digits = np.round(longest.starts % 1 * 100, 3)
        is_clock = digits.any() and (digits % 1 == 0).all() and (digits < 60).all()
        raise _wrong_unit(longest, pictures, "mm.ss" if is_clock and (digits % 25).any() else "min")
    return sorted(notes)


def in_seconds(rows: LabelRows, fps: float | None) -> LabelRows:
    """For rows with no video to go by. `fps` is needed if they count frames."""
    is_timecode = rows.open_unit in (TIMECODE, DROP_FRAME_TIMECODE)
    if fps is None and (rows.in_frames or is_timecode):
        raise rows.unclear(
            0,
            "the rows count frames, and the file does not say how many make a second. Give the "
            "video's rate, or 1 if there is a row for each second, as in:",
            fps=25,
        )
    rows = _from_timecodes(rows, fps) if fps and is_timecode else fit_to_video(rows, None)[0]
    if not rows.in_frames:
        # This holds them to the limits, and shortens each sample to a second.
        limited = rows.numbered(1)
        return rows if rows.form == "spans" else replace(limited, in_frames=False)
    rows = rows.numbered(fps or 1, first_frame(rows))
    return replace(rows, in_frames=False, starts=rows.starts / fps, ends=rows.ends / fps)


def labels_per_second(
    rows: LabelRows, ids: np.ndarray, pictures: Frames | None, rate: float | None = None
) -> np.ndarray:
    """`ids` holds each row's class. A second has the label of the frame at its start."""
    rows = fit_to_video(rows, pictures)[0]
    rate = rate or label_rate(rows, pictures)
    first = first_frame(rows)
    if isinstance(pictures, ImageFolder) and rows.form == "points" and rows.in_frames:
        last_image = pictures.first_number + pictures.step * (pictures.duration - 1)
        if rows.starts[-1] == last_image and first != pictures.first_number and rows.starts[0] < 2:
            raise rows.fault(
                0,
                f"the rows start at {first} and the images at {pictures.first_number}, but they "
                "end alike, so one lacks its first second. Add it, or remove it from the other.",
            )
    rows = rows.numbered(rate, first)
    seconds = np.arange(math.ceil(rows.end / rate))
    if pictures is not None and np.isinf(rows.ends[-1]):
        if len(rows.starts) > 2 and rows.end / rate < _LEAST_LAST_START * pictures.duration:
            raise rows.fault(
                -1,
                f"the last row starts at {rows.starts[-1] / rate:g} s, and {pictures.path} lasts "
                f"{pictures.duration:.0f} s. Name the unit, as in start (min), and keep to one "
                "image a second. If both are right, give that row an end.",
            )
        _require_time_for_last_row(rows, rows.starts[-1] / rate, pictures)
        seconds = np.arange(max(len(seconds), math.ceil(pictures.duration)))
    if rate != 1 and isinstance(pictures, Video):
        return rows.values_at(ids, pictures.numbers_at(seconds))
    return rows.values_at(ids, seconds * rate)


def _require_time_for_last_row(rows: LabelRows, start: float, pictures: Frames) -> None:
    """A label that starts as the video ends shows that the times are ends, or that it closes."""
    is_at_end = abs(start - pictures.duration) < min(END_TOLERANCE_SECONDS, pictures.duration / 20)
    if not is_at_end or isinstance(rows, PresenceRows):
        return
    if (label := rows.names[rows.codes[-1]]).lower() not in NO_LABEL:
        text = f"{label!r} would start as the video ends. If that time closes the operation,"
        if not rows.lone_column:
            raise rows.fault(
                -1, f'{text} put it under "end". If the times are ends, say so in their titles.'
            )
        text += ' label it "-". If each time is the end of its row, run:'
        raise rows.unclear(-1, text, [("end", rows.lone_column)])


def _fits(rows: LabelRows, scale: float, pictures: Frames) -> bool:
    least = _LEAST_COVER * pictures.duration - END_TOLERANCE_SECONDS
    if not rows.has_last_end:
        least = _LEAST_LAST_START * pictures.duration if len(rows.starts) > 2 else 0
    return least <= rows.reach * scale <= pictures.duration + END_TOLERANCE_SECONDS + 1


def _other_units(rows: LabelRows, pictures: Frames) -> dict[str, float]:
    """Those that the times could be in and that fit the video, with the seconds in each."""
    times, scales = np.r_[rows.starts, rows.ends[np.isfinite(rows.ends)]], {}
    if rows.open_unit == UNSTATED:
        if pictures.rate > 1 and not (times % 1).any():
            scales["frames"] = 1 / pictures.rate
        scales |= {"ms": 1e-3, "min": 60.0}
    elif rows.open_unit and not (times % 60).any():
        # Times of day, such as 09:30:00, are whole minutes too.
        scales = {"mm:ss": 1 / 60} if rows.open_unit != CLOCK or times[0] < 3600 else {}
    return {name: scale for name, scale in scales.items() if _fits(rows, scale, pictures)}


def _wrong_unit(rows: LabelRows, pictures: Frames, unit: str) -> UserError:
    return rows.unclear(
        -1,
        f"the labels reach {rows.reach:g} s, and {pictures.path} lasts {pictures.duration:.0f} s. "
        f"Name the unit in the header, as in start (s) or start ({unit}). For times in {unit}, you "
        "can also run:",
        unit=unit,
        fps=pictures.rate if unit == "frames" else None,
    )


def _from_timecodes(rows: LabelRows, fps: float) -> LabelRows:
    """A timecode counts a whole number of frames to its second, so at 29.97 it runs slow."""
    nominal = round(fps)
    bounds = []
    for times in (rows.starts, rows.ends):
        fractions, whole = np.modf(times)
        frames = np.round(fractions * 1000)
        if (frames >= nominal).any():
            raise rows.fault(
                int(np.argmax(frames >= nominal)),
                f"the time has frame {frames.max():.0f}, at {fps:.4g} frames a second. If it is a "
                "fraction of a second, write it after a point.",
            )
        # A drop-frame timecode skips numbers to keep up with the clock.
        second = 1 if rows.open_unit == DROP_FRAME_TIMECODE else nominal / fps
        bounds.append(np.round(whole * second + frames / fps, 6))
    return replace(rows, starts=bounds[0], ends=bounds[1], open_unit="")


def _rate_beside_images(rows: LabelRows, images: Frames) -> float:
    """The usual rate at which a row for each frame gives as many seconds as there are images."""
    count = rows.end - first_frame(rows)
    # The last second may be cut short. Rates that fit alike differ by under a second at the end.
    misses = {
        rate: (abs(math.ceil(count / rate) - images.duration), abs(count / rate - images.duration))
        for rate in _USUAL_RATES
    }
    best = min(misses, key=misses.__getitem__)
    if misses[best][0] <= END_TOLERANCE_SECONDS and rows.form != "spans":
        return best
    raise rows.unclear(
        -1,
        f"the rows count {count:.0f} frames, and {images.path} has {images.duration:.0f} seconds. "
        "Give the rate of the video that the images come from, as in:",
        fps=best,
    )
