"""What a table says outside its rows: in titles, and in the names of sheets, files and folders."""

import re
from collections.abc import Iterable, Iterator

from mmsurg.errors import UserError
from mmsurg.sources.formats.column_titles import read_title
from mmsurg.sources.formats.patient_tables import patient_key
from mmsurg.sources.formats.split_files import SUBSETS, subset_name
from mmsurg.sources.formats.tables import Table, is_number

_CAPTION = re.compile(r"(\D{1,40}?)(?:\s*[:=]\s*(.+)|[\s_#-]*(\d+))")


def facts_in(texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """("patient", "12") for "Patient: 12" or "pat12", and ("split", "test") for "Test set"."""
    for text in map(str.strip, texts):
        caption = _CAPTION.fullmatch(text)
        role, value = "split", text
        if caption:
            role, value = read_title(caption[1]).role, caption[2] or caption[3]
        if role == "patient" and patient_key(value):
            yield role, patient_key(value)
        elif role == "split" and subset_name(value) in SUBSETS:
            yield role, subset_name(value)


def captions_of(table: Table) -> Iterator[str]:
    """The cells of the titles and comments, with a caption joined to the value beside it."""
    for _, row in table.other_rows:
        cells = [text for cell in row if (text := cell.strip("# "))]
        for cell, beside in zip(cells, [*cells[1:], ""], strict=False):
            is_caption = read_title(cell).role in ("patient", "split")
            is_caption = is_caption and bool(beside) and not beside.endswith(":")
            # A title that only says "Test" names no subset.
            if is_caption or _CAPTION.fullmatch(cell):
                yield f"{cell.rstrip(':= ')}: {beside}" if is_caption else cell


def require_no_labels_outside(table: Table) -> None:
    """A title or comment that has numbers where the rows have their times may be one of them."""
    first = [is_number(cells[0]) for cells in table.columns]
    for line, row in table.other_rows:
        cells = [cell for cell in row if cell.strip()]
        is_alike = [*map(is_number, cells)] == first and (first[0] or sum(first) > 1)
        if is_alike and line < table.lines[-1]:
            raise UserError(
                f"{table.file}, {table.sheet}line {line}: it looks like a row of labels, but is "
                "above the header or starts with #. Make it a row of the table, or remove it."
            )
