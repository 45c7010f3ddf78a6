"""The values of a column of times or frame numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from mmsurg.sources.formats.label_rows import is_blank
from mmsurg.sources.formats.tables import Table

SECONDS_IN = {"ms": 1e-3, "min": 60.0, "h": 3600.0}
# Excel stores a typed 45:10 as 45 hours and 10 minutes, and writes it as 45:10:00.
STORED_AS_HOURS = "mm:ss, which Excel stored as hours and minutes"
# Until the video gives the rate, frame 12 of second 5 is held as 5.012, which is right to a second.
TIMECODE, DROP_FRAME_TIMECODE = "hh:mm:ss:ff", "hh:mm:ss;ff"
_CLOCK = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):([0-5]?\d(?:\.\d*)?)")
_TIMECODE = re.compile(r"(\d{1,9}):([0-5]\d):([0-5]\d)([:;])(\d\d)")


def timecode_form(cells: Sequence[str]) -> str:
    """`TIMECODE` or `DROP_FRAME_TIMECODE` if the column's first or last time is one."""
    match = _TIMECODE.fullmatch(first_filled(cells)) or _TIMECODE.fullmatch(cells[-1].strip())
    return "" if match is None else TIMECODE if match[4] == ":" else DROP_FRAME_TIMECODE


def first_filled(cells: Sequence[str]) -> str:
    return next((cell.strip() for cell in cells if not is_blank(cell)), "")


def clock_seconds(text: str) -> float | None:
    """Of hh:mm:ss or mm:ss."""
    clock = _CLOCK.fullmatch(text)
    return clock and int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])


def rough_times(cells: Sequence[str]) -> np.ndarray:
    """Good enough to tell which of two times is the later, whatever their unit. NaN for text."""
    values = dict.fromkeys(cells, np.nan)
    for cell in values:
        with suppress(ValueError):
            parts = [float(part) for part in cell.replace(",", ".").split(":")[:3]]
            values[cell] = sum(part * 60**place for place, part in enumerate(parts[::-1]))
    times = np.array([values[cell] for cell in cells])
    return np.where(np.abs(times) < 1e15, times, np.nan)


def read_times(table: Table, column: int, unit: str) -> np.ndarray:
    """Seconds, or frames if that is the `unit`. NaN for a cell that is blank, a dash, -1 or n/a."""
    cells = table.columns[column]
    try:
        values = np.array(cells, float)
        is_plain = np.ones(len(cells), bool)
    except ValueError:
        _require_clear_commas(table, column)
        values = np.array([_number(table, row, cell, unit) for row, cell in enumerate(cells)])
        is_plain = np.array([":" not in cell for cell in cells])
    values[values == -1] = np.nan
    if (wrong := np.flatnonzero((values > 1e15) | (values < 0))).size:
        row = int(wrong[0])
        raise table.fault(row, f"{cells[row]!r} is no time or frame number. Correct it.")

    fractions = np.where(is_plain, np.round(values % 1, 6), 0)
    if unit == "mm.ss":
        is_doubtful = fractions >= 0.6
        values = np.where(is_plain, values // 1 * 60 + fractions * 100, values)
    elif unit == "hh:mm":
        is_doubtful = is_plain & (values > 0)
    else:
        # Under a clock's header, 1.30 may be meant as 1:30.
        is_doubtful = (fractions > 0) & (unit in ("frames", "mm:ss", "hh:mm:ss", STORED_AS_HOURS))
    if is_doubtful.any():
        row = int(np.argmax(is_doubtful))
        likely = {"hh:mm": "min", "mm:ss": "mm.ss"}.get(unit, "s")
        text = f"{cells[row]!r} is not in {unit}. Correct it or, if the times are in {likely}, run:"
        raise table.unclear(row, text, unit=likely)
    return np.round(np.where(is_plain, values * SECONDS_IN.get(unit, 1), values), 6)


def _number(table: Table, row: int, cell: str, unit: str) -> float:
    text = cell.strip().replace(",", ".")
    if unit in (TIMECODE, DROP_FRAME_TIMECODE) and (code := _TIMECODE.fullmatch(text)):
        return int(code[1]) * 3600 + int(code[2]) * 60 + int(code[3]) + int(code[5]) / 1000
    if (seconds := clock_seconds(text)) is not None:
        if text.count(":") == 2:
            is_misstored = unit == "mm:ss" and seconds >= 24 * 3600 and seconds % 60 == 0
            return seconds / 60 if is_misstored or unit == STORED_AS_HOURS else seconds
        if "." not in text and unit not in ("hh:mm", "mm:ss", STORED_AS_HOURS):
            raise table.unclear(
                row,
                f"{text} could be hours or minutes. Write hh:mm:ss, or put (mm:ss) or (hh:mm) in "
                "the header. If these are minutes and seconds, you can also run:",
                unit="mm:ss",
            )
        return seconds * (60 if unit == "hh:mm" else 1)
    try:
        return np.nan if is_blank(cell) else float(text)
    except ValueError:
        raise table.fault(
            row,
            f"{cell[:40]!r} is no time or frame number. Write a number or hh:mm:ss, or a dash for "
            "a phase that did not happen.",
        ) from None


def _require_clear_commas(table: Table, column: int) -> None:
    """1,250 is 1.25 only if some other cell has a comma that cannot be one between thousands."""
    doubtful = re.compile(r"\s*[1-9]\d{0,2},\d{3}\s*").fullmatch
    sure = re.compile(r"\s*(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3})\s*").fullmatch
    cell = next(filter(doubtful, table.columns[column]), None)
    if cell is not None and not any(any(map(sure, cells)) for cells in table.columns):
        row = table.columns[column].index(cell)
        raise table.fault(row, f"is the comma in {cell!r} a decimal one? Write it without.")
