"""A column of times or frame numbers, in the unit that its title names."""

import re

import numpy as np

from mmsurg.sources.formats.column_titles import POINT_WORDS
from mmsurg.sources.formats.tables import Table, words

_SECONDS_IN = dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3)
_SECONDS_IN |= dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0)
_SECONDS_IN |= dict.fromkeys(("h", "hour", "hours"), 3600.0)
_PLAIN_UNITS = {*POINT_WORDS, "s", "secs"}
_TWO_UNITS = re.compile(
    r"(?<![a-z])(h+|hours?|m+|min[a-z]*)\s*[.,_ ]\s*(m+|min[a-z]*|s+|sec[a-z]*)(?![a-z])", re.I
)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d*)?)")


def read_times(
    table: Table, column: int, *, may_be_blank: bool = False, start: int | None = None
) -> np.ndarray:
    """Seconds or frames, with NaN for a blank cell. A title with no unit takes `start`'s."""
    cells, title = table.columns[column], table.header[column] if table.header else ""
    if title and start is not None and not _names_unit(title):
        title = table.header[start]
    unit, form = _unit(table, title), _clock_form(title)
    is_blank = np.array([not cell.strip() for cell in cells] if may_be_blank else False)
    try:
        values = np.array(cells, float) * unit
    except ValueError:
        values = np.array(
            [
                _number(table, row, cell, form, unit) if cell.strip() else np.nan
                for row, cell in enumerate(cells)
            ]
        )
    if (wrong := np.flatnonzero((~np.isfinite(values) | (values < 0)) & ~is_blank)).size:
        raise table.fault(wrong[0], f"{cells[wrong[0]]!r} is no time or frame number. Correct it.")
    if form:
        # 1.30 may be meant as 1:30, and a bare 5 under hh:mm as either.
        is_sure = values % 1 == 0 if "s" in form else values == 0
        for row in np.flatnonzero(~is_sure & ~is_blank).tolist():
            if ":" not in cells[row]:
                raise table.fault(row, f"{cells[row]!r} is not {form}. Write it with a colon.")
    return values


def _unit(table: Table, title: str) -> float:
    bracketed = re.search(r"[(\[]\s*([^\W\d_]+)\s*[)\]]", title)
    is_unknown = bracketed and bracketed[1].lower() not in {*_SECONDS_IN, *_PLAIN_UNITS}
    if is_unknown or _TWO_UNITS.search(title):
        raise table.fault(
            0, f"the unit of {title!r} is unknown. Use s, ms, min, h, frames, mm:ss or hh:mm:ss."
        )
    # In hh:mm:ss and the like, the letters are no unit.
    named = (_SECONDS_IN[word] for word in words(title) if word in _SECONDS_IN)
    return 1.0 if ":" in title else next(named, 1.0)


def _names_unit(title: str) -> bool:
    units = {*_SECONDS_IN, *_PLAIN_UNITS} - {"time", "timestamp", "t"}
    return bool(units & {*words(title)} or re.search(r"[:(\[]", title))


def _clock_form(title: str) -> str:
    form = re.search(r"h+:m+(:s+)?|m+:s+", title.lower().replace("min", "m").replace("sec", "s"))
    return form[0] if form else ""


def _number(table: Table, row: int, cell: str, form: str, unit: float) -> float:
    text = cell.strip().replace(",", ".")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell.strip()) and not _has_decimal_commas(table):
        raise table.fault(row, f"is the comma in {cell!r} a decimal one? Write it without.")
    if clock := _CLOCK.fullmatch(text):
        if clock[1] is None and form and "s" not in form:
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
