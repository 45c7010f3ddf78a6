"""A user's split, as JSON, as a table, or as a list of videos for each subset."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError
from mmsurg.files import cached_while_unchanged, read_json
from mmsurg.sources.formats.column_titles import best_columns, read_title
from mmsurg.sources.formats.patient_tables import has_times
from mmsurg.sources.formats.tables import TABLE_SUFFIXES, Table, read_table, read_text

SUBSETS = ("train", "val", "test")
_OTHER_NAMES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
LEFT_OUT = {"exclude", "excluded", "unused", "skip", "none", "-"}
_LIST = re.compile(
    r"([a-z]+)(?:[ ._-]?(?:list|videos|ids|set|labels|annotations|((?:split|fold)\d*)))?"
)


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
            return is_split_table(_read_table(file))
        listed = read_json(file) if file.suffix.lower() == ".json" else None
    except UserError:
        return False
    return isinstance(listed, dict) and any(subset_name(key) in SUBSETS for key in listed)


def is_split_table(table: Table) -> bool:
    """By its header or, under any title, by a column in which most rows name a subset."""
    titles = {*map(subset_name, table.header)}
    is_titled = titles & {*SUBSETS} or best_columns(table.header, "split", or_loosely=False)
    is_split = bool(is_titled) or 2 * max(_subset_counts(table)) > len(table.lines)
    return is_split and not has_times(table.header)


def read_split_file(file: Path) -> Any:
    """The ids by subset. A table has rows of a video and its subset, or a column for each."""
    return split_of_table(_read_table(file)) if _is_table(file) else read_json(file)


def unknown_split_cells(file: Path) -> Iterator[tuple[str, str, str]]:
    """The title, the video and the value of each cell in a split's columns of unknown meaning."""
    if _is_table(file) and not subset_list_name(file):
        table = _read_table(file)
        for videos in best_columns(table.header, "video")[:1]:
            for column, count in enumerate(_subset_counts(table)):
                if not count and read_title(table.header[column]).role in ("", "number"):
                    rows = zip(table.columns[videos], table.columns[column], strict=True)
                    yield from ((table.header[column], *row) for row in rows)


@cached_while_unchanged
def _read_table(file: Path) -> Table:
    return read_table(file, _is_header)


def _is_table(file: Path) -> bool:
    with file.open("rb") as opened:
        is_json = opened.read(1024).lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"{")
    return file.suffix.lower() in TABLE_SUFFIXES and not is_json


def split_of_table(table: Table) -> dict[str, list[str]]:
    titles = [*map(subset_name, table.header)]
    if {*titles} & {*SUBSETS} and not best_columns(table.header, "video", or_loosely=False):
        return {t: [*cells] for t, cells in zip(table.header, table.columns, strict=True) if t}
    shares = _subset_counts(table)
    of_subsets = shares.index(max(shares))
    others = [column for column in range(len(shares)) if column != of_subsets]
    named = best_columns(table.header, "video")
    if not named and best_columns(table.header, "patient"):
        raise table.fault(0, "the rows name patients. Give a row for each video, as video,split.")
    is_several = sum(2 * share > len(table.lines) for share in shares) > 1
    if not max(shares) or is_several or len(named or others) != 1:
        raise table.fault(
            0,
            "a split has the columns train,val,test, or a column of videos and one that says "
            'train, val, test or excluded. Write it so, and call other such columns "notes".',
        )
    subsets: dict[str, list[str]] = {}
    rows = zip(table.columns[(named or others)[0]], table.columns[of_subsets], strict=True)
    for row, (video, cell) in enumerate(rows):
        if (subset := subset_name(cell)) in SUBSETS:
            subsets.setdefault(subset, []).append(video)
        elif cell.strip().lower() not in LEFT_OUT:
            raise table.fault(row, f"{cell!r} is no subset. Write train, val, test or excluded.")
    return subsets


def _subset_counts(table: Table) -> list[int]:
    """How many cells of each column name a subset. Notes do not count."""
    return [
        sum(subset_name(cell) in SUBSETS for cell in cells)
        * (read_title(table.title(column)).role != "notes")
        for column, cells in enumerate(table.columns)
    ]


def _is_header(cells: list[str]) -> bool:
    names_subsets = all(subset_name(cell) in SUBSETS for cell in cells)
    names_videos = best_columns(cells, "video", or_loosely=False) and not any(
        subset_name(cell) in SUBSETS for cell in cells
    )
    return bool(names_subsets or names_videos) or any(
        read_title(cell).role == "split" and subset_name(cell) not in (*SUBSETS, *LEFT_OUT)
        for cell in cells
    )
