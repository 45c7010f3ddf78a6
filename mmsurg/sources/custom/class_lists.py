"""A track's list of classes: a name on each line, with or without its id."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows, label_key
from mmsurg.sources.formats.tables import is_number, read_sheets, read_text
from mmsurg.sources.formats.workbooks import read_workbook

_ID_FIRST = re.compile(r"(?P<id>\d{1,9})(?:\s*[,;:=|)\t]|\.(?!\d)|\s+-(?=\s)|\s)\s*(?P<name>\S.*)")
_ID_LAST = re.compile(r"(?P<name>.*[^\s,;:=|])[\s,;:=|]+(?P<id>\d{1,9})")
_TITLES = re.compile(r"((class|label|phase|step|name|meaning|id|index|no|number)(e?s)?[\W_]*)+")


@dataclass(frozen=True)
class ClassList:
    """One track's classes.

    Args:
        file: Where they are listed, or where a list would go.
        names: The classes, in order.
        ids: The name for each id, if the list numbers them.
    """

    file: Path
    names: list[str]
    ids: dict[str, str] = field(default_factory=dict)

    def named(self, rows: LabelRows) -> LabelRows:
        """The rows, with a name for each id."""
        if not self.ids:
            return rows
        known = {*self.ids, *map(label_key, self.names)}
        for name in rows.names:
            if is_number(name) and name not in NO_LABEL and label_key(name) not in known:
                raise rows.fault(
                    rows.first_row_of(name),
                    f"unknown label {name!r}. Use an id of {self.file}: {listing(self.ids, 20)}.",
                )
        return replace(rows, names=[self.ids.get(label_key(name), name) for name in rows.names])


def read_class_list(file: Path, used: Collection[str]) -> ClassList:
    """`used` has the `label_key` of each label in use, since "1 Access" may be a name itself."""
    if file.suffix.lower() == ".xlsx":
        lines = ["\t".join(row) for rows in read_workbook(file).values() for row in rows]
    else:
        lines = read_text(file).splitlines()
    rows = {n: text for n, line in enumerate(lines, 1) if (text := line.strip(" \t,;"))}
    if not any(label_key(text) in used for text in rows.values()):
        rows = _numbered_rows(file) or rows
    if len(rows) > 1 and _is_header(rows[min(rows)], used):
        del rows[min(rows)]
    if not rows:
        raise UserError(f"{file}: the file is empty. Write one class on each line.")

    ids = {}
    if not any(label_key(text) in used for text in rows.values()):
        for form in (_ID_FIRST, _ID_LAST):
            found = {n: match for n, text in rows.items() if (match := form.fullmatch(text))}
            # Step 1, Step 2... are names.
            is_series = len(rows) > 1 and len({match["name"] for match in found.values()}) == 1
            if len(found) == len(rows) and not is_series:
                ids = {n: str(int(match["id"])) for n, match in found.items()}
                rows = {n: found[n]["name"] for n in sorted(ids, key=lambda n: int(ids[n]))}
                break
    names = {n: text.strip('"') for n, text in rows.items()}
    for texts in (names, ids):
        first: dict[str, int] = {}
        for line, text in texts.items():
            if first.setdefault(label_key(text), line) != line:
                raise UserError(f"{file}, line {line}: {text!r} is listed twice. Keep one.")
    return ClassList(file, [*names.values()], {ids[n]: names[n] for n in names if ids})


def _numbered_rows(file: Path) -> dict[int, str]:
    """Each line's id and name, if the file is a table with a column of ids, under any header."""
    try:
        (table,) = read_sheets(file).values()
    except ValueError:
        # It has several sheets, or is no table. `UserError` is a `ValueError` too.
        return {}
    ids = [cells for cells in table.columns if all(label_key(c).isdecimal() for c in cells)]
    names = [cells for cells in table.columns if not any(map(is_number, cells))]
    # With no header, a further column is more likely the rest of a name that has a comma.
    if not ids or not names or (names[1:] and not table.header):
        return {}
    rows = zip(table.lines.tolist(), ids[0], names[0], strict=True)
    return {line: f"{label_key(number)} {name.strip()}" for line, number, name in rows}


def _is_header(line: str, used: Collection[str]) -> bool:
    return _TITLES.fullmatch(line.lower().strip('"')) is not None and label_key(line) not in used
