"""A column of times or frame numbers, in the unit that its title names."""

import re

import numpy as np

from mmsurg.sources.tables import Table, words

POINT_WORDS = {"frame", "frames", "time", "timestamp", "second", "seconds", "sec", "t"}
_SECONDS_IN = dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3)
_SECONDS_IN |= dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0)
_SECONDS_IN |= dict.fromkeys(("h", "hour", "hours"), 3600.0)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d*)?)")


def read_times(table: Table, column: int, *, may_be_blank: bool = False) -> np.ndarray:
    """Seconds or frames, with NaN for a blank cell."""
    cells, title = table.columns[column], table.header[column] if table.header else ""
    unit = next((_SECONDS_IN[word] for word in words(title) if word in _SECONDS_IN), 1.0)
    bracketed = re.search(r"[(\[]\s*([^\W\d_]+)\s*[)\]]", title)
    if bracketed and bracketed[1].lower() not in {*_SECONDS_IN, *POINT_WORDS, "s", "secs"}:
        raise table.fault(0, f"the unit of {title!r} is unknown. Use s, ms, min, h or frames.")
    # In hh:mm:ss and the like, the letters are no unit.
    unit = 1.0 if ":" in title else unit
    is_blank = np.array([not cell.strip() for cell in cells] if may_be_blank else False)
    try:
        values = np.array(cells, float) * unit
    except ValueError:
        values = np.array(
            [
                _number(table, row, cell, title, unit) if cell.strip() else np.nan
                for row, cell in enumerate(cells)
            ]
        )
    if (wrong := np.flatnonzero((~np.isfinite(values) | (values < 0)) & ~is_blank)).size:
        raise table.fault(wrong[0], f"{cells[wrong[0]]!r} is no time or frame number. Correct it.")
    return values


def _number(table: Table, row: int, cell: str, title: str, unit: float) -> float:
    text = cell.strip().replace(",", ".")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell.strip()) and not _has_decimal_commas(table):
        raise table.fault(row, f"is the comma in {cell!r} a decimal one? Write it without.")
    if clock := _CLOCK.fullmatch(text):
        form = re.search(
            r"h+:m+(:s+)?|m+:s+", title.lower().replace("min", "m").replace("sec", "s")
        )
        if clock[1] is None and form and "s" not in form[0]:
            return int(clock[2]) * 3600 + float(clock[3]) * 60
        if clock[1] is None and "." not in text and not form:
            raise table.fault(
                row,
                f"{text} could be hours or minutes. Write hh:mm:ss, or put "
                "(mm:ss) or (hh:mm) in the header.",
            )
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
    try:
        return float(text) * unit
    except ValueError:
        raise table.fault(
            row, f"{cell[:40]!r} is no time or frame number. Write a number, or hh:mm:ss."
        ) from None


def _has_decimal_commas(table: Table) -> bool:
    """Whether some cell has a comma that cannot be one between thousands."""
    sure = re.compile(r"\s*(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3})\s*")
    return any(sure.fullmatch(cell) for column in table.columns for cell in column)
