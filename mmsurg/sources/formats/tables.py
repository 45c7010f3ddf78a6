"""Tables as people and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product, zip_longest
from pathlib import Path
from statistics import multimode

import numpy as np
from charset_normalizer import from_bytes

from mmsurg.collector import collector_paused
from mmsurg.errors import UserError, listing
from mmsurg.sources.formats.column_titles import read_title
from mmsurg.sources.formats.read_options import NO_OPTIONS, ReadOptions, title_key
from mmsurg.sources.formats.workbooks import read_workbook
from mmsurg.sources.layout import visible

TABLE_SUFFIXES = (".csv", ".txt", ".tsv", ".xlsx")
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_MOST_TITLE_ROWS = 30
_MOST_CELLS = 50_000_000
# Those in which Excel saves text. Among all encodings, a short file's cannot be told.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
IsHeader = Callable[[list[str]], bool]
# Each row that is not empty, after its line.
Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    """`header` is empty if the file has none. `lines` gives each row's line in the file."""

    file: Path
    header: list[str]
    columns: list[Sequence[str]]
    lines: np.ndarray
    # As a message names it, in a workbook that has several.
    sheet: str = ""
    # The lines that are no rows of the table: titles, comments and totals.
    other_rows: Rows = field(default_factory=list)
    options: ReadOptions = NO_OPTIONS

    def fault(self, row: int | np.integer, text: str) -> UserError:
        return UserError(f"{self.file}, {self.sheet}line {self.lines[row]}: {text}")

    def unclear(
        self, row: int, text: str, columns: Sequence[tuple[str, str]] = (), unit: str = ""
    ) -> UserError:
        """A fault that ends in the command which settles it."""
        return self.fault(row, f"{text}\n  {self.options.command(self.file, columns, unit)}")

    def value(self, cells: Sequence[str], row: int, meaning: str) -> str:
        """The text of a cell that is used. A formula's error, such as #REF!, is refused."""
        cell = cells[row].strip()
        # Their names differ by language, but not their form.
        if cell.startswith("#") and cell.endswith(("!", "?")) and cell.isupper():
            raise self.fault(row, f"{cell} is no {meaning}. Correct the cell.")
        return cell

    def cells(self) -> set[str]:
        return {cell.strip() for column in self.columns for cell in {*column}} - {""}

    def title(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def reference(self, column: int) -> str:
        """How `--column` names it: by its title if that is its own, else by its position."""
        title = self.title(column)
        is_own = [title_key(other) for other in self.header].count(title_key(title)) == 1
        return title if title and is_own and title.isprintable() else str(column + 1)

    def describe(self, column: int) -> str:
        return repr(self.title(column)[:60]) if self.title(column) else f"column {column + 1}"


def name_key(name: str) -> str:
    """Equal for the ways of typing one name, such as ClippingCutting and "clipping and cutting"."""
    text = re.sub(r"[\s_-]and[\s_-]", " ", unicodedata.normalize("NFKC", name).casefold().strip())
    # A minus sign stays, and so do marks between two digits: step 1.1 is not step 11.
    text = re.sub(r"(?<!\S)-(?=\d)", "\N{MINUS SIGN}", text)
    return re.sub(r"(?<!\d)[\s_.,/&-]+|[\s_.,/&-]+(?![\d\s_.,/&-])", "", text)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def table_files(folder: Path) -> list[Path]:
    return [file for file in visible(folder) if file.suffix.lower() in TABLE_SUFFIXES]


def read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Check the path and its permissions.") from error
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    text = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if text is None or "\0" in str(text):
        raise UserError(f"{file}: not text that can be read. Save it as CSV UTF-8, or as .xlsx.")
    return str(text).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_table(file: Path, is_header: IsHeader, *, titles: str = "") -> Table:
    tables = read_tables(file, is_header, titles=titles)
    if len(tables) > 1:
        raise UserError(f"{file}: the sheets {listing(tables)} all have such a table. Keep one.")
    return next(iter(tables.values()))


def read_tables(file: Path, is_header: IsHeader, *, titles: str = "") -> dict[str, Table]:
    """By the sheet's name, those whose header `is_header` or, if none has one, all without one.

    Given `titles` to suggest, another header is refused. Otherwise it is a row.
    """
    sheets = read_sheets(file, is_header, or_unknown=bool(titles))
    known = {name: t for name, t in sheets.items() if t.header and is_header(t.header)}
    for table in () if known else sheets.values():
        if table.header:
            header = ",".join(table.header)[:60]
            raise table.fault(0, f"the header {header!r} is unknown. Name the columns {titles}.")
    read = {cell for table in known.values() for cell in table.cells() if not is_number(cell)}
    for name, table in sheets.items():
        if name not in known and not is_notes(name) and len(table.cells() & read) > 1:
            raise table.fault(
                0,
                f"the sheet names the same videos as {listing(known)}, and would not be read. Save "
                'it as patients.csv or split.csv, or call it "notes".',
            )
    return known or sheets


def is_notes(sheet_name: str) -> bool:
    return read_title(sheet_name).role == "notes" or name_key(sheet_name) in ("readme", "legend")


@collector_paused()
def read_sheets(file: Path, *is_header: IsHeader, or_unknown: bool = True) -> dict[str, Table]:
    """The table on each sheet that has rows, by the sheet's name. A text file is the sheet "".

    The header is the first row that passes a test of `is_header`, the surest first. With
    `or_unknown`, it may be any row of words above the first with numbers. Rows above it are titles.
    """
    found = {name: rows for name, rows in read_rows(file).items() if rows}
    tables = {}
    for name, rows in found.items():
        top = [row for _, row in rows[:_MOST_TITLE_ROWS]]
        header, start = _find_header(top, is_header, or_unknown)
        body, others = _body(header, rows[start:])
        if body:
            tables[name] = replace(
                _table(file, header, body),
                sheet=f"sheet {name}, " if len(found) > 1 else "",
                other_rows=rows[: start - bool(header)] + others,
            )
    if not tables:
        raise UserError(f"{file}: the file has no rows. Fill it in, or remove it.")
    return tables


def read_rows(file: Path, *, or_spaces: bool = True) -> dict[str, Rows]:
    """By the sheet's name. A text file is the sheet "", split at whichever separator it uses."""
    if file.suffix.lower() == ".xlsx":
        return {name: _filled(enumerate(rows, 1)) for name, rows in read_workbook(file).items()}
    text = read_text(file)
    separator = _separator([line for line in text[-20_000:].splitlines() if line.strip()][-20:])
    if separator == " ":
        text, separator = _with_tabs(file, text) if or_spaces else text, "\t"
    return {"": _split(file, text, separator)}


def _find_header(
    rows: list[list[str]], tests: Sequence[IsHeader], or_unknown: bool
) -> tuple[list[str], int]:
    """The header, if there is one, and the index of the first row of the table."""
    # numpy writes the header as a comment.
    titles = [[row[0].removeprefix("# "), *row[1:]] for row in rows]
    filled = [[cell for cell in row if cell.strip()] for row in titles]
    widths = [len(cells) for cells, row in zip(filled, rows, strict=True) if not _is_comment(row)]
    width, is_wide = max(multimode(widths), default=1), max(widths, default=1) > 1
    has_number = [any(map(is_number, cells)) for cells in filled]
    could_be = [not n and (len(c) > 1) == is_wide for c, n in zip(filled, has_number, strict=True)]
    for test, index in product(tests, range(len(rows))):
        if could_be[index] and test(filled[index]):
            return titles[index], index + 1
    for index, cells in enumerate(filled if or_unknown and is_wide else ()):
        is_row = has_number[index] and (len(cells) >= width or (is_number(cells[0]) and cells[1:]))
        if is_row and not _is_comment(rows[index]):
            # A short row of words is a title, and one as wide as the table is its header.
            above = [at for at in range(index) if could_be[at] and len(filled[at]) >= width - 1]
            at = max(above, key=lambda at: len(filled[at]), default=None)
            if at is not None:
                return titles[at], at + 1
            # A title does not start with a blank cell and repeat the labels below it.
            later = {cell for row in filled[index:] for cell in row}
            while index and not rows[index - 1][0].strip() and {*filled[index - 1]} <= later:
                index -= 1
            return [], index
    is_over_numbers = rows[1:] and could_be[0] and all(has_number[1:])
    return (titles[0], 1) if or_unknown and is_over_numbers else ([], 0)


def _body(header: list[str], rows: Rows) -> tuple[Rows, Rows]:
    """The table's rows, and the comments and last row of totals. Pasting repeats the header."""
    if header[1:]:
        rows = [entry for entry in rows if entry[1] != header]
    if others := [entry for entry in rows if _is_comment(entry[1])]:
        rows = [entry for entry in rows if not _is_comment(entry[1])]
    if header[1:] and rows and name_key(rows[-1][1][0]) in ("total", "totals", "total:", "sum"):
        return rows[:-1], others + rows[-1:]
    return rows, others


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("# ")


def _table(file: Path, header: list[str], body: Rows) -> Table:
    lines, rows = [line for line, _ in body], [row for _, row in body]
    if len(rows) * max(len(header), *map(len, rows)) > _MOST_CELLS:
        raise UserError(f"{file}: the table has over {_MOST_CELLS:,} cells. Split it by video.")
    columns = list(zip_longest(*rows, fillvalue=""))
    kept = [
        (title.strip(), column or ("",) * len(rows))
        for title, column in zip_longest(header, columns, fillvalue="")
        if title.strip() or any(map(str.strip, column))
    ]
    titles = [title for title, _ in kept] if header else []
    return Table(file, titles, [column for _, column in kept], np.array(lines, np.int32))


def _filled(numbered: Iterable[tuple[int, list[str]]]) -> Rows:
    return [entry for entry in numbered if "".join(entry[1]).strip()]


def _split(file: Path, text: str, separator: str) -> Rows:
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

    # A note may hold another separator, and so does a drop-frame timecode.
    sample = [re.sub(r"(:\d\d:\d\d);(?=\d\d,\D|\d\d,\d\d:)", r"\1:", line) for line in sample]
    if common := [s for s in "\t;|," if 2 * sum(s in line for line in sample) >= len(sample)]:
        return next(filter(gives_numbers, common), common[0])
    rows = [line.split() for line in sample]
    numbered = (row[1:] and (is_number(row[0]) or all(map(is_number, row[-2:]))) for row in rows)
    return " " if 2 * sum(map(bool, numbered)) >= len(sample) else "\t"


def _with_tabs(file: Path, text: str) -> str:
    """For columns that spaces separate. Names have spaces too, so only those by a number count."""
    number = r"\d[\d.,:;e+]*"
    # A row that starts with a name: the spaces before its numbers.
    text = re.sub(
        rf"(?m)^( *[^\d\s#](?:.{0, 200}?\S)??) +(?={number} +{number}(?!\S))", "\\1\t", text
    )
    lines = re.sub(rf"(?m)((?:^ *|\t)(?:{number} +)+)(?=\S)", _tabbed, text).split("\n")
    first = next((at for at, line in enumerate(lines) if "\t" in line), 0)
    at = next((at for at in reversed(range(first)) if lines[at].strip()), None)
    if at is None:
        return "\n".join(lines)
    # The line above is the header if it has a title for each column.
    prefix, line = ("# ", lines[at][2:]) if lines[at].startswith("# ") else ("", lines[at])
    for gap in (r" {2,}", r" +(?![ (\[])", r"(?i) +(?![ (\[]|(?:time|frame|id|name)\b)"):
        if len(titles := re.split(gap, line.strip())) == lines[first].count("\t") + 1:
            lines[at] = prefix + "\t".join(titles)
            return "\n".join(lines)
    if any(read_title(word).unit or read_title(word).role == "end" for word in line.split()):
        raise UserError(
            f"{file}, line {at + 1}: which words of {line.strip()[:60]!r} belong to which column? "
            "Separate the columns with tabs or commas."
        )
    return "\n".join(lines)


def _tabbed(numbers: re.Match[str]) -> str:
    return re.sub(" +", "\t", numbers[0].lstrip(" "))
