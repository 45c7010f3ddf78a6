"""A user's split, as JSON, as a table, or as a list of videos for each subset."""

import re
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError
from mmsurg.files import read_json
from mmsurg.sources.formats.column_titles import best_columns
from mmsurg.sources.formats.patient_tables import has_times
from mmsurg.sources.formats.tables import TABLE_SUFFIXES, Table, read_table, read_text, words

SUBSETS = ("train", "val", "test")
_OTHER_NAMES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
LEFT_OUT = {"exclude", "excluded", "unused", "skip", "none", "-"}
_SUBSET_TITLES = {"split", "subset", "set", "partition"}
_LIST = re.compile(r"([a-z]+)(?:[ ._-]?(?:list|videos|ids|set|labels|((?:split|fold)\d*)))?")


def subset_name(text: str) -> str:
    name = re.sub(r"[\s_-]*(set|videos?)$", "", text.strip().lower())
    return _OTHER_NAMES.get(name, name)


def subset_list_name(file: Path) -> tuple[str, str] | None:
    """The subset and the split that a name such as val.txt or train.split1.bundle gives."""
    match = _LIST.fullmatch(file.stem.lower())
    if not match or subset_name(match[1]) not in SUBSETS:
        return None
    return subset_name(match[1]), match[2] or "lists"


def read_subset_list(file: Path) -> list[str]:
    """A video on each line. MS-TCN's bundles give the name of its label file."""
    if file.suffix.lower() == ".xlsx":
        raise UserError(
            f"{file}: save this list of videos as .txt, or write them all in split.csv."
        )
    names = [name for line in read_text(file).splitlines() if (name := line.strip(' \t,;"'))]
    has_title = best_columns(names[:1], "video", or_loosely=False) and not re.search(
        r"\d", names[0]
    )
    return [name.removesuffix(".txt") for name in names[bool(has_title) :]]


def is_split_file(file: Path) -> bool:
    """Whether a file of any name puts videos in subsets, and has no times."""
    try:
        if file.suffix.lower() in TABLE_SUFFIXES:
            return is_split_table(read_table(file, _is_header))
        listed = read_json(file) if file.suffix.lower() == ".json" else None
    except UserError:
        return False
    return isinstance(listed, dict) and any(subset_name(key) in SUBSETS for key in listed)


def is_split_table(table: Table) -> bool:
    """By its header or, under any title, by a column in which most rows name a subset."""
    titles = {*map(subset_name, table.header)}
    counts = (sum(subset_name(cell) in SUBSETS for cell in cells) for cells in table.columns)
    is_split = titles & {*SUBSETS, "split"} or 2 * max(counts) > len(table.lines)
    return bool(is_split) and not has_times(table.header)


def read_split_file(file: Path) -> Any:
    """The ids by subset. A table has rows of a video and its subset, or a column for each."""
    if (
        file.suffix.lower() not in TABLE_SUFFIXES
        or file.read_bytes().lstrip(b"\xef\xbb\xbf \r\n\t")[:1] == b"{"
    ):
        return read_json(file)
    return split_of_table(read_table(file, _is_header))


def split_of_table(table: Table) -> dict[str, list[str]]:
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
        elif cell.strip().lower() not in LEFT_OUT:
            raise table.fault(row, f"{cell!r} is no subset. Write train, val, test or excluded.")
    return subsets


def _is_header(cells: list[str]) -> bool:
    names_subsets = all(subset_name(cell) in SUBSETS for cell in cells)
    names_videos = best_columns(cells, "video", or_loosely=False) and not any(
        subset_name(cell) in SUBSETS for cell in cells
    )
    return bool(names_subsets or names_videos) or any(
        _SUBSET_TITLES & {*words(c)} and subset_name(c) not in SUBSETS for c in cells
    )
