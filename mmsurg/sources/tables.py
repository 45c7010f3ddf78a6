"""Text tables as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from mmsurg.collector import collector_paused
from mmsurg.errors import UserError

TABLE_SUFFIXES = (".csv", ".txt", ".tsv")
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_MOST_TITLE_ROWS = 30


@dataclass(frozen=True)
class Table:
    """`header` is empty if the file has none. `lines` gives each row's line in the file."""

    file: Path
    header: list[str]
    columns: list[Sequence[str]]
    lines: np.ndarray

    def fault(self, row: int, text: str) -> UserError:
        return UserError(f"{self.file}, line {self.lines[row]}: {text}")


def name_key(name: str) -> str:
    """Equal for the ways of typing one name, such as ClippingCutting and "clipping and cutting"."""
    text = re.sub(r"[\s_-]and[\s_-]", " ", unicodedata.normalize("NFKC", name).casefold().strip())
    # Marks between two digits stay, so that step 1.1 is not step 11.
    return re.sub(r"(?<!\d)[\s_.,/&-]+|[\s_.,/&-]+(?![\d\s_.,/&-])", "", text)


def words(title: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", title)]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Check the path and its permissions.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{file}: not UTF-8 text. Save it again as CSV UTF-8.") from error


@collector_paused()
def read_table(file: Path, is_header: Callable[[list[str]], bool]) -> Table:
    """Rows above the first that `is_header` are titles. Failing that, a number starts the data."""
    rows, lines = _split(file, read_text(file))
    start, header = _find_start(file, rows[:_MOST_TITLE_ROWS], lines, is_header)
    if start == len(rows):
        raise UserError(f"{file}: the file has no rows. Fill it in, or remove it.")
    columns = list(zip_longest(*rows[start:], fillvalue=""))
    kept = [
        (title.strip(), column or ("",) * len(columns[0]))
        for title, column in zip_longest(header, columns, fillvalue="")
        if title.strip() or any(map(str.strip, column))
    ]
    titles = [title for title, _ in kept] if header else []
    return Table(file, titles, [column for _, column in kept], np.array(lines[start:], np.int32))


def _split(file: Path, text: str) -> tuple[list[list[str]], list[int]]:
    separator = _separator([line for line in text[-4000:].splitlines() if line.strip()][-20:])
    if separator == " ":
        # Only the space after a number separates, since names have spaces too.
        text, separator = re.sub(r"(?m)(?<![^\s])(\d[\d.,:e+]*) +(?=\S)", "\\1\t", text), "\t"
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, lines = [], []
    try:
        for row in reader:
            if "".join(row).strip() and not row[0].startswith("# "):
                rows.append(row)
                lines.append(reader.line_num)
    except csv.Error as error:
        raise UserError(f"{file}, line {reader.line_num}: {error}. Close any open quote.") from None
    return rows, lines


def _separator(sample: list[str]) -> str:
    def gives_numbers(separator: str) -> bool:
        rows = (line.replace('"', "").split(separator) for line in sample)
        return 2 * sum(any(map(is_number, cells)) for cells in rows) >= len(sample)

    # A note may hold another separator.
    if common := [s for s in "\t;|," if 2 * sum(s in line for line in sample) >= len(sample)]:
        return next(filter(gives_numbers, common), common[0])
    is_numbered = sum(len(cells) > 1 and is_number(cells[0]) for cells in map(str.split, sample))
    return " " if 2 * is_numbered >= len(sample) else "\t"


def _find_start(
    file: Path, rows: list[list[str]], lines: list[int], is_header: Callable[[list[str]], bool]
) -> tuple[int, list[str]]:
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    is_wide = any(len(cells) > 1 for cells in filled)
    has_number = [any(map(is_number, cells)) for cells in filled]
    for index, cells in enumerate(filled):
        if not has_number[index] and (len(cells) > 1) == is_wide and is_header(cells):
            return index + 1, rows[index]
    if not is_wide:
        if len(rows) > 1 and not has_number[0] and all(has_number[1:]):
            raise UserError(
                f"{file}, line {lines[0]}: a single column, {filled[0][0][:40]!r}. Add the labels "
                'or, if these are they, call it "label".'
            )
        return 0, []
    starts = (index for index, cells in enumerate(filled) if is_number(cells[0]) and cells[1:])
    start = next(starts, len(rows))
    for index in range(start):
        # Skipped as a title, a mistyped first row would be lost without a word.
        if start == len(rows) or (has_number[index] and len(filled[index]) == len(filled[start])):
            raise UserError(
                f"{file}, line {lines[index]}: {','.join(filled[index])[:60]!r} is neither a known "
                "header nor a row that starts with a number. Correct it, or name the columns."
            )
    return start, []
