"""Tables as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from mmsurg.collector import collector_paused
from mmsurg.errors import UserError, listing
from mmsurg.sources.formats.workbooks import read_workbook
from mmsurg.sources.layout import visible

TABLE_SUFFIXES = (".csv", ".txt", ".tsv", ".xlsx")
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_MOST_TITLE_ROWS = 30
IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Table:
    """`header` is empty if the file has none. `lines` gives each row's line in the file."""

    file: Path
    header: list[str]
    columns: list[Sequence[str]]
    lines: np.ndarray
    # As a message names it, in a workbook that has several.
    sheet: str = ""

    def fault(self, row: int, text: str) -> UserError:
        return UserError(f"{self.file}, {self.sheet}line {self.lines[row]}: {text}")

    def rows(self, chosen: Sequence[int]) -> "Table":
        columns: list[Sequence[str]] = [[cells[row] for row in chosen] for cells in self.columns]
        return replace(self, columns=columns, lines=self.lines[chosen])


def name_key(name: str) -> str:
    """Equal for the ways of typing one name, such as ClippingCutting and "clipping and cutting"."""
    text = re.sub(r"[\s_-]and[\s_-]", " ", unicodedata.normalize("NFKC", name).casefold().strip())
    # Marks between two digits stay, so that step 1.1 is not step 11.
    return re.sub(r"(?<!\d)[\s_.,/&-]+|[\s_.,/&-]+(?![\d\s_.,/&-])", "", text)


def words(title: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", title)]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def table_files(folder: Path) -> list[Path]:
    return [file for file in visible(folder) if file.suffix.lower() in TABLE_SUFFIXES]


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Check the path and its permissions.") from error
    except UnicodeDecodeError as error:
        raise UserError(
            f"{file}: not UTF-8 text. Save it again as CSV UTF-8, or as .xlsx."
        ) from error


def read_table(file: Path, is_header: IsHeader, *, titles: str = "") -> Table:
    tables = read_tables(file, is_header, titles=titles)
    if len(tables) > 1:
        raise UserError(f"{file}: the sheets {listing(tables)} all have such a table. Keep one.")
    return next(iter(tables.values()))


@collector_paused()
def read_tables(file: Path, is_header: IsHeader, *, titles: str = "") -> dict[str, Table]:
    """By the sheet's name. Rows above the first that `is_header` are titles.

    Without a header, the rows start at the top or, given `titles` to suggest, at the first number.
    Beside sheets that have a header, the others are taken for notes.
    """
    if file.suffix.lower() == ".xlsx":
        found = {name: _filled(enumerate(rows, 1)) for name, rows in read_workbook(file).items()}
    else:
        found = {"": _split(file, read_text(file))}
    found = {name: sheet for name, sheet in found.items() if sheet[0]}
    headers = {name: _find_header(rows, is_header) for name, (rows, _) in found.items()}
    names = [name for name in found if headers[name] is not None] or list(found)
    tables = {}
    for name in names:
        (rows, lines), at = found[name], headers[name]
        start = at + 1 if at is not None else _first_row(file, rows, lines, titles) if titles else 0
        header = [] if at is None else rows[at]
        rows, lines = _body(header, rows[start:], lines[start:])
        if rows:
            table = _table(file, header, rows, lines)
            tables[name] = replace(table, sheet=f"sheet {name}, " * (len(found) > 1))
    if not tables:
        raise UserError(f"{file}: the file has no rows. Fill it in, or remove it.")
    return tables


def _body(
    header: list[str], rows: list[list[str]], lines: list[int]
) -> tuple[list[list[str]], list[int]]:
    """Without repeats of the header, which pasting leaves, and a last row of totals."""
    if header[1:] and header in rows:
        rows, lines = _filled((n, r) for n, r in zip(lines, rows, strict=True) if r != header)
    if header[1:] and rows and name_key(rows[-1][0]) in ("total", "totals", "total:", "sum"):
        return rows[:-1], lines[:-1]
    return rows, lines


def _table(file: Path, header: list[str], rows: list[list[str]], lines: list[int]) -> Table:
    columns = list(zip_longest(*rows, fillvalue=""))
    kept = [
        (title.strip(), column or ("",) * len(rows))
        for title, column in zip_longest(header, columns, fillvalue="")
        if title.strip() or any(map(str.strip, column))
    ]
    titles = [title for title, _ in kept] if header else []
    return Table(file, titles, [column for _, column in kept], np.array(lines, np.int32))


def _filled(numbered: Iterable[tuple[int, list[str]]]) -> tuple[list[list[str]], list[int]]:
    rows, lines = [], []
    for line, row in numbered:
        if "".join(row).strip() and not row[0].startswith("# "):
            rows.append(row)
            lines.append(line)
    return rows, lines


def _split(file: Path, text: str) -> tuple[list[list[str]], list[int]]:
    separator = _separator([line for line in text[-4000:].splitlines() if line.strip()][-20:])
    if separator == " ":
        # Only the space after a number separates, since names have spaces too.
        text, separator = re.sub(r"(?m)(?<![^\s])(\d[\d.,:e+]*) +(?=\S)", "\\1\t", text), "\t"
    reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        rows = list(lenient := reader(io.StringIO(text)))
        if len(rows) == lenient.line_num:
            return _filled(enumerate(rows, 1))
    # A cell runs over several lines. Unless its quotes are in order, it has swallowed rows.
    numbered, line, strict = [], 1, reader(io.StringIO(text), strict=True)
    try:
        for row in strict:
            numbered.append((line, row))
            line = strict.line_num + 1
    except csv.Error as error:
        raise UserError(f"{file}, line {line}: {error}. Close any open quote.") from None
    return _filled(numbered)


def _separator(sample: list[str]) -> str:
    def gives_numbers(separator: str) -> bool:
        rows = (line.replace('"', "").split(separator) for line in sample)
        return 2 * sum(any(map(is_number, cells)) for cells in rows) >= len(sample)

    # A note may hold another separator.
    if common := [s for s in "\t;|," if 2 * sum(s in line for line in sample) >= len(sample)]:
        return next(filter(gives_numbers, common), common[0])
    is_numbered = sum(len(cells) > 1 and is_number(cells[0]) for cells in map(str.split, sample))
    return " " if 2 * is_numbered >= len(sample) else "\t"


def _top(rows: list[list[str]]) -> tuple[list[list[str]], bool, list[bool]]:
    """The first rows' filled cells, whether any has several, and which have a number."""
    filled = [[cell for cell in row if cell.strip()] for row in rows[:_MOST_TITLE_ROWS]]
    return filled, any(cells[1:] for cells in filled), [any(map(is_number, c)) for c in filled]


def _find_header(rows: list[list[str]], is_header: IsHeader) -> int | None:
    filled, is_wide, has_number = _top(rows)
    for index, cells in enumerate(filled):
        if not has_number[index] and (len(cells) > 1) == is_wide and is_header(cells):
            return index
    return None


def _first_row(file: Path, rows: list[list[str]], lines: list[int], titles: str) -> int:
    filled, is_wide, has_number = _top(rows)
    if not is_wide:
        if len(filled) > 1 and not has_number[0] and all(has_number[1:]):
            raise UserError(
                f"{file}, line {lines[0]}: a single column, {filled[0][0][:40]!r}. Add the labels "
                'or, if these are they, call it "label".'
            )
        return 0
    starts = (index for index, cells in enumerate(filled) if is_number(cells[0]) and cells[1:])
    start = next(starts, len(filled))
    for index in range(start):
        # Skipped as a title, a mistyped first row would be lost without a word.
        if start == len(filled) or (has_number[index] and len(filled[index]) == len(filled[start])):
            raise UserError(
                f"{file}, line {lines[index]}: {','.join(filled[index])[:60]!r} is neither a known "
                f"header nor a row that starts with a number. Correct it, or name the columns "
                f"{titles}."
            )
    return start
