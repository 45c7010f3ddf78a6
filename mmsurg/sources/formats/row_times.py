"""When each row of a label table starts and ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mmsurg.sources.formats.column_roles import TIME_ROLES, Column, with_role
from mmsurg.sources.formats.column_titles import UNKNOWN_UNIT, read_title
from mmsurg.sources.formats.tables import Table
from mmsurg.sources.formats.time_columns import (
    DROP_FRAME_TIMECODE,
    SECONDS_IN,
    STORED_AS_HOURS,
    TIMECODE,
    first_filled,
    read_times,
    timecode_form,
)

# Values of `LabelRows.open_unit`, besides those of time_columns.py.
UNSTATED, CLOCK = "seconds, since no unit is named", "hh:mm:ss or seconds"
_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "min": "minutes", "h": "hours", "": UNSTATED}
_MOST_FPS = 60


@dataclass
class RowTimes:
    """When each row of a table starts and ends.

    Args:
        form: "spans", "points" or "list", as in `LabelRows`.
        in_frames: Whether the times are frame numbers, and not seconds.
        starts: float [rows], NaN where none is given.
        ends: In the same form.
        has_ends: Whether the table gives ends or durations.
        open_unit: Set while the video may still show the times to be in another unit.
        lone_column: How `--column` names the column of starts, in a table that has no ends.
    """

    form: str
    in_frames: bool
    starts: np.ndarray
    ends: np.ndarray
    has_ends: bool = False
    open_unit: str = ""
    lone_column: str = ""


def read_row_times(table: Table, columns: list[Column], videos: np.ndarray) -> RowTimes:
    """Every column of times is used, or is checked against those that are."""
    unknown = np.full(len(table.lines), np.nan)
    if not (timed := with_role(columns, *TIME_ROLES)):
        return _rows_in_order(table, videos)
    units, open_unit = units_of(table, timed)
    # Seconds are surer than frames, and a start is surer than a bare "time".
    timed.sort(key=lambda c: (not c.is_given, units[c.index] == "frames", c.role == "time"))
    first = next(iter(with_role(timed, "start", "time") or with_role(timed, "end")), None)
    if first is None:
        raise table.fault(0, "the rows have durations, but no starts. Add a column of starts.")
    in_frames = units[first.index] == "frames"
    alike = [c for c in timed if c is not first and (units[c.index] == "frames") == in_frames]
    last = next(iter(with_role(alike, "end") or with_role(alike, "duration")), None)
    values = {c.index: read_times(table, c.index, units[c.index]) for c in timed}
    starts, ends = values[first.index], unknown
    _say(first, units, "is the start" if first.role == "start" or last else "is the time")

    if first.role == "end":
        is_first = np.r_[True, np.diff(videos) != 0]
        starts, ends, last = np.where(is_first, 0, np.roll(starts, 1)), starts, first
        starts[np.isnan(ends)] = np.nan
        _say(first, units, "is the end", ". A row starts where the one above ends, the first at 0")
    elif last is not None:
        if last.role == "duration" and open_unit in (TIMECODE, DROP_FRAME_TIMECODE):
            raise table.fault(0, "durations are not added to timecodes. Give each row's end.")
        ends = values[last.index] + (starts if last.role == "duration" else 0)
        _say(last, units, f"is the {last.role}")
    for column in timed:
        if column is not first and column is not last:
            expected = {"end": ends, "duration": ends - starts}.get(column.role, starts)
            own, unit = values[column.index], units[column.index]
            _require_agreement(table, column, own, unit, expected, in_frames, videos)
    if in_frames and last is not None and last.role == "end" and includes_last(starts, ends):
        ends = ends + 1
        last.reading += ". The last frame is included, since the next row starts one after it"

    is_spans = first.role != "time" or last is not None
    is_spans = is_spans or _marks_changes(table, columns, first, starts, videos, in_frames)
    form = "spans" if is_spans else "points"
    lone_column = "" if last else table.reference(first.index)
    return RowTimes(form, in_frames, starts, ends, last is not None, open_unit, lone_column)


def includes_last(starts: np.ndarray, ends: np.ndarray) -> bool:
    """Whether ranges of frames are written as 1-300, 301-600 and not as 0-300, 300-600."""
    return bool(np.isin(ends + 1, starts).sum() > np.isin(ends[ends > starts], starts).sum())


def units_of(table: Table, timed: Sequence[Column]) -> tuple[dict[int, str], str]:
    """Each column's unit, and the table's `LabelRows.open_unit`."""
    first = (with_role(timed, "start") or with_role(timed, "time") or timed)[0]
    named = {column.index: read_title(table.title(column.index)).unit for column in timed}
    if not table.header and first.role == "time":
        cells = table.columns[first.index]
        named[first.index] = "frames" if all(map(str.isdecimal, map(str.strip, cells))) else ""
    units = {}
    for column in timed:
        unit, cells = named[column.index], table.columns[column.index]
        # A bare "time" beside frame numbers is no further column of frames.
        if unit == named[first.index] or (not unit and column.role != "time"):
            unit = table.options.unit or named[first.index]
        if unit == UNKNOWN_UNIT and not table.options.unit:
            raise table.unclear(
                0,
                f"the unit of {table.describe(column.index)} is unknown. Use s, ms, min, h, "
                "frames, mm:ss or hh:mm:ss, in the header or in this command:",
                unit="frames" if "fps" in table.title(column.index).lower() else "s",
            )
        unit = table.options.unit if unit == UNKNOWN_UNIT else unit
        is_clock = unit in ("", "frames") and ":" in first_filled(cells[::-1])
        units[column.index] = timecode_form(cells) or (CLOCK if is_clock else unit)

    unit = units[first.index]
    if unit == "mm:ss":
        own = [index for index in units if units[index] == unit]
        clocks = [c.split(":") for i in own for c in {*table.columns[i]} if c.strip(" 0:.")]
        clocks = [parts for parts in clocks if parts[1:]]
        if clocks and all(parts[2:] and not parts[2].strip(" 0.,") for parts in clocks):
            # All end in :00. They were typed as mm:ss, or else they are whole minutes.
            hours = [int(parts[0]) for parts in clocks if parts[0].strip()[-9:].isdecimal()]
            if not table.options.unit and max(hours, default=0) < 24:
                return units, STORED_AS_HOURS
            units |= dict.fromkeys(own, STORED_AS_HOURS)
    if unit in (CLOCK, "hh:mm:ss") and not table.options.unit:
        return units, CLOCK
    return units, unit if unit in (TIMECODE, DROP_FRAME_TIMECODE) else "" if unit else UNSTATED


def unit_name(unit: str) -> str:
    return _UNIT_NAMES.get(unit, unit)


def _say(column: Column, units: dict[int, str], role: str, more: str = "") -> None:
    column.reading = f"{role}, in {unit_name(units[column.index])}{more}"


def _rows_in_order(table: Table, videos: np.ndarray) -> RowTimes:
    if (gaps := np.flatnonzero((np.diff(table.lines) > 1) & (np.diff(videos) == 0))).size:
        raise table.fault(
            gaps[0] + 1, "is the empty row above a frame? Remove it, or write -1 in it."
        )
    order = np.argsort(videos, kind="stable")
    starts = np.empty(len(videos))
    starts[order] = np.arange(len(videos)) - np.searchsorted(videos[order], videos[order])
    return RowTimes("list", True, starts, np.full(len(videos), np.nan))


def _require_agreement(
    table: Table,
    column: Column,
    values: np.ndarray,
    unit: str,
    expected: np.ndarray,
    in_frames: bool,
    videos: np.ndarray,
) -> None:
    """A further column of times must say the same. Frames may do so at each video's own rate."""
    is_known = ~np.isnan(values) & ~np.isnan(expected)
    slack = max(SECONDS_IN.get(unit, 1), 60 if unit == "hh:mm" else 1) + 1e-3
    if (unit == "frames") != in_frames:
        sums = [np.bincount(videos, np.where(is_known, v, 0)) for v in (expected, values)]
        scales = (sums[0] / np.maximum(sums[1], 1e-9))[videos]
        values, slack = values * scales, 2 * np.maximum(scales, 1)
    is_wrong = np.abs(values - expected) > slack
    if is_wrong.any() or (not is_known.any() and not np.isnan(values).all()):
        raise table.unclear(
            int(np.argmax(is_wrong)),
            f"{table.describe(column.index)} does not agree with the row's other times. Correct "
            "it, or name its unit in the header. To leave it out, run:",
            [("ignore", table.reference(column.index))],
        )
    column.ignore("it agrees with the other times")


def _marks_changes(
    table: Table,
    columns: list[Column],
    time: Column,
    times: np.ndarray,
    videos: np.ndarray,
    in_frames: bool,
) -> bool:
    """Whether rows of one time each mark where labels start, or are samples of single moments."""
    order = np.lexsort((times, videos))
    is_step = (np.diff(videos[order]) == 0) & (np.diff(times[order]) > 0)
    steps = np.diff(times[order])[is_step]
    step = np.median(steps) if steps.size else 1
    # At 29.97 frames a second, the steps differ by a frame.
    is_even = bool(2 * (np.abs(steps - step) <= 1).sum() > steps.size > 1)
    is_dense = step <= 2 or (in_frames and is_even and step <= _MOST_FPS and steps.size > 2)
    if time.is_given or is_dense:
        time.reading += ". A row labels its own frame or second"
        return False
    tracks = [table.columns[column.index] for column in with_role(columns, "label", "presence")]
    rows = [[cells[row] for cells in tracks] for row in order]
    changes = np.array([a != b for a, b in pairwise(rows)])[is_step]
    if changes.mean() > 0.5:
        time.reading += ". Far apart, the rows bring new labels, so each lasts until the next"
        return True
    if not is_even:
        raise table.unclear(
            0,
            f"does a row's label last until the next row? If so, call {table.describe(time.index)} "
            '"start". If it is for that moment alone, run:',
            [("time", table.reference(time.index))],
        )
    time.reading += ". The rows are evenly spaced samples, and each labels its own second"
    return False
