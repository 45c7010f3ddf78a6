"""An Excel workbook's cells, as the text that was typed in them."""

import io
import re
import warnings
from datetime import datetime, time, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from mmsurg.errors import UserError

_MOST_CELLS = 20_000_000
_MOST_MERGED_CELLS = 1_000_000
_MOST_BYTES = 1 << 30
_RANGE = re.compile(rb"""(?:mergeCell|hyperlink)\s[^<>]*?ref=["']([$A-Za-z\d:]+)""")


def read_workbook(file: Path) -> dict[str, list[list[str]]]:
    """The rows of each sheet, hidden and empty ones included. Formulas give their value."""
    try:
        return _parse(file, file.read_bytes())
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Check the path and its permissions.") from error


# Several readers look at one workbook in turn.
@lru_cache(maxsize=1)
def _parse(file: Path, data: bytes) -> dict[str, list[list[str]]]:
    sheets = _load(file, data, data_only=False)
    formulas = [c for sheet in sheets for row in sheet for c in row if c.data_type == "f"]
    if formulas:
        sheets = _load(file, data, data_only=True)
    by_title = {sheet.title: sheet for sheet in sheets}
    for formula in formulas:
        cell = by_title[formula.parent.title][formula.coordinate]
        if cell.value is None and cell.data_type == "n":
            raise UserError(
                f"{file}, sheet {cell.parent.title}, cell {cell.coordinate}: the formula has no "
                "saved value. Open the file in Excel or LibreOffice, and save it."
            )
    return {title: _rows(sheet) for title, sheet in by_title.items()}


def _load(file: Path, data: bytes, *, data_only: bool) -> list[Any]:
    from openpyxl import load_workbook  # Slow to import.

    try:
        _require_small(file, data)
        with warnings.catch_warnings():
            # About styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            # The read-only mode does not tell which cells are merged. With defusedxml installed,
            # openpyxl refuses XML entities.
            book = load_workbook(io.BytesIO(data), data_only=data_only, keep_links=False)
    except UserError:
        raise
    except Exception as error:  # A damaged workbook can raise anything.
        raise UserError(f"{file}: not a readable workbook. Save it again as .xlsx.") from error
    for sheet in book.worksheets:
        if sheet.max_row * sheet.max_column > _MOST_CELLS:
            raise UserError(
                f"{file}, sheet {sheet.title}: it uses the cells {sheet.dimensions}, and the limit "
                f"is {_MOST_CELLS:,}. Copy the table to a new sheet, or save it as CSV UTF-8."
            )
    return book.worksheets


def _require_small(file: Path, data: bytes) -> None:
    """Before openpyxl unpacks it, and makes an object of every cell in a merged range."""
    from openpyxl.worksheet.cell_range import CellRange

    with ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) <= _MOST_BYTES:
            texts = (archive.read(part) for part in archive.infolist())
            ranges = (CellRange(ref.decode()).size for t in texts for ref in _RANGE.findall(t))
            if sum(size["rows"] * size["columns"] for size in ranges) <= _MOST_MERGED_CELLS:
                return
    raise UserError(
        f"{file}: it unpacks to over {_MOST_BYTES >> 20} MB, or merges over "
        f"{_MOST_MERGED_CELLS:,} cells. Copy the table to a new workbook, or save it as CSV UTF-8."
    )


def _rows(sheet: Any) -> list[list[str]]:
    rows = [[*map(_as_typed, row)] for row in sheet]
    # Downwards only: spread sideways, a title would look like a header.
    for merged in sheet.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def _as_typed(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.year == 1900:
        # A time of 24 hours or more, in a cell whose format has no room for it.
        value -= datetime(1899, 12, 31)
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, time):
        value = timedelta(0, value.second, value.microsecond, 0, value.minute, value.hour)
    if not isinstance(value, timedelta):
        return "" if value is None else str(value)
    minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    # Excel takes a typed 12:30 for hours and minutes, and shows it so. It may be meant otherwise.
    return (
        clock
        if "s" not in cell.number_format.lower() and not seconds
        else f"{clock}:{seconds:06.3f}"
    )
