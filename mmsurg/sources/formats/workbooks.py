"""An Excel workbook's cells, as the text that was typed in them."""

import warnings
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError

_MOST_CELLS = 20_000_000


def read_workbook(file: Path) -> dict[str, list[list[str]]]:
    """The rows of each sheet that is not hidden, empty ones included. Formulas give their value."""
    sheets = _load(file, data_only=False)
    formulas = [c for sheet in sheets for row in sheet for c in row if c.data_type == "f"]
    if formulas:
        sheets = _load(file, data_only=True)
    by_title = {sheet.title: sheet for sheet in sheets}
    for formula in formulas:
        cell = by_title[formula.parent.title][formula.coordinate]
        if cell.value is None and cell.data_type == "n":
            raise UserError(
                f"{file}, sheet {cell.parent.title}, cell {cell.coordinate}: the formula has no "
                "saved value. Open the file in Excel or LibreOffice, and save it."
            )
    return {title: _rows(sheet) for title, sheet in by_title.items()}


def _load(file: Path, *, data_only: bool) -> list[Any]:
    from openpyxl import load_workbook  # Slow to import.

    try:
        with warnings.catch_warnings(), file.open("rb") as stream:
            # About styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            # The read-only mode does not tell which cells are merged.
            book = load_workbook(stream, data_only=data_only, keep_links=False)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Check the path and its permissions.") from error
    except Exception as error:  # A damaged workbook can raise anything.
        raise UserError(f"{file}: not a readable workbook. Save it again as .xlsx.") from error
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        if sheet.max_row * sheet.max_column > _MOST_CELLS:
            raise UserError(
                f"{file}, sheet {sheet.title}: it uses the cells {sheet.dimensions}, and the limit "
                f"is {_MOST_CELLS:,}. Copy the table to a new sheet, or save it as CSV UTF-8."
            )
    return sheets


def _rows(sheet: Any) -> list[list[str]]:
    rows = [[*map(_as_typed, row)] for row in sheet]
    # Downwards only: spread sideways, a title would look like a header.
    for merged in sheet.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def _as_typed(cell: Any) -> str:
    value = cell.value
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
