"""An Excel workbook's cells, as the text that was typed in them."""

import warnings
from datetime import time, timedelta
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError


def read_workbook(file: Path) -> dict[str, list[list[str]]]:
    """The rows of each sheet that is not hidden, empty ones included. Formulas give their value."""
    from openpyxl import load_workbook  # Slow to import.

    try:
        with warnings.catch_warnings(), file.open("rb") as stream:
            # About styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            sheets = {}
            for sheet in load_workbook(stream, read_only=True, data_only=True).worksheets:
                # Some programs note a wrong size.
                sheet.reset_dimensions()
                if sheet.sheet_state == "visible":
                    sheets[sheet.title] = [[*map(_as_typed, row)] for row in sheet.iter_rows()]
            return sheets
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Check the path and its permissions.") from error
    except Exception as error:  # A damaged workbook can raise anything.
        raise UserError(f"{file}: not a readable workbook. Save it again as .xlsx.") from error


def _as_typed(cell: Any) -> str:
    value = cell.value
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
