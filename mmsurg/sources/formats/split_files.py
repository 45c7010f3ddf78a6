"""A user's split, as JSON or as a table."""

import re
from pathlib import Path
from typing import Any

from mmsurg.files import read_json
from mmsurg.sources.formats.column_titles import best_columns
from mmsurg.sources.formats.tables import TABLE_SUFFIXES, read_table, words

SUBSETS = ("train", "val", "test")
_OTHER_NAMES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_LEFT_OUT = {"exclude", "excluded", "unused", "skip", "none", "-"}
_SUBSET_TITLES = {"split", "subset", "set", "partition"}


def subset_name(text: str) -> str:
    name = re.sub(r"[\s_-]*(set|videos?)$", "", text.strip().lower())
    return _OTHER_NAMES.get(name, name)


def read_split_file(file: Path) -> Any:
    """The ids by subset. A table has rows of a video and its subset, or a column for each."""
    if (
        file.suffix.lower() not in TABLE_SUFFIXES
        or file.read_bytes().lstrip(b"\xef\xbb\xbf \r\n\t")[:1] == b"{"
    ):
        return read_json(file)
    table = read_table(file, _is_header)
    titles = [*map(subset_name, table.header)]
    if {*titles} & {*SUBSETS}:
        return {t: [*cells] for t, cells in zip(table.header, table.columns, strict=True) if t}
    shares = [sum(subset_name(cell) in SUBSETS for cell in cells) for cells in table.columns]
    of_subsets = shares.index(max(shares))
    others = [column for column in range(len(shares)) if column != of_subsets]
    named = best_columns(table.header, "video")
    if not named and best_columns(table.header, "patient"):
        raise table.fault(0, "the rows name patients. Give a row for each video, as video,split.")
    if not max(shares) or len(named or others) != 1:
        raise table.fault(0, "expected the columns video,split or train,val,test. Name them so.")
    subsets: dict[str, list[str]] = {}
    rows = zip(table.columns[(named or others)[0]], table.columns[of_subsets], strict=True)
    for row, (video, cell) in enumerate(rows):
        if (subset := subset_name(cell)) in SUBSETS:
            subsets.setdefault(subset, []).append(video)
        elif cell.strip().lower() not in _LEFT_OUT:
            raise table.fault(row, f"{cell!r} is no subset. Write train, val, test or excluded.")
    return subsets


def _is_header(cells: list[str]) -> bool:
    names_subsets = all(subset_name(cell) in SUBSETS for cell in cells)
    return names_subsets or any(
        _SUBSET_TITLES & {*words(c)} and subset_name(c) not in SUBSETS for c in cells
    )
