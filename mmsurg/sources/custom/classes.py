"""The classes of a custom dataset's track: those in its list, or else those that its labels use."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from rapidfuzz.distance import OSA

from mmsurg.errors import UserError
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows, label_key
from mmsurg.sources.formats.label_tracks import DEFAULT_TRACK
from mmsurg.sources.formats.tables import is_number, read_text
from mmsurg.sources.layout import child

# One column of labels or, for a multi-label track, a column of 0 and 1 for each class.
TrackRows = LabelRows | dict[str, LabelRows]
_MOST_CLASSES = 500
_CLOSING = re.compile(r"(end|stop|finish(ed)?)([ _]of[ _].*)?", re.IGNORECASE)


def class_list(base: Path, track: str) -> Path:
    plain = child(base, "classes.txt")
    is_plain = track == DEFAULT_TRACK and plain.is_file()
    return plain if is_plain else child(child(base, "classes"), f"{track}.txt")


def first_column(rows: TrackRows) -> LabelRows:
    return rows if isinstance(rows, LabelRows) else next(iter(rows.values()))


def classes_of(base: Path, track: str, files: Sequence[TrackRows]) -> list[str]:
    listed, single = class_list(base, track), [r for r in files if isinstance(r, LabelRows)]
    columns = sorted({name for rows in files if not isinstance(rows, LabelRows) for name in rows})
    if single and columns:
        raise single[0].fault(
            0, f"other {track} files have a 0/1 column for each class. Match them."
        )
    return _read_list(listed) if listed.is_file() else columns or _used_in(single, listed)


def _read_list(file: Path) -> list[str]:
    names: dict[str, str] = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if name := line.strip():
            if label_key(name) in names:
                raise UserError(f"{file}, line {number}: {name!r} is listed twice. Keep one.")
            names[label_key(name)] = name
    if not names:
        raise UserError(f"{file}: the file is empty. Write one class on each line.")
    return list(names.values())


def _used_in(files: Sequence[LabelRows], listed: Path) -> list[str]:
    """Sorted by name, so that the order does not depend on which videos there are."""
    first_use: dict[str, tuple[str, LabelRows]] = {}
    videos, spellings = Counter[str](), Counter[str]()
    for rows in files:
        names = [rows.names[code] for code in np.unique(rows.codes)]
        spellings.update(names)
        used = {label_key(name): name for name in names if name.lower() not in NO_LABEL}
        videos.update(used.keys())
        first_use = {key: (name, rows) for key, name in used.items()} | first_use

        if len(first_use) > _MOST_CLASSES:
            raise rows.fault(
                0,
                f"the {listed.stem} column has over {_MOST_CLASSES} different labels. If it is not "
                'one of labels, call it "notes".',
            )
        if np.isinf(rows.ends[-1]) and _CLOSING.fullmatch(last := rows.names[rows.codes[-1]]):
            raise rows.fault(
                -1,
                f'if {last!r} closes the operation, write "-" for it. If it is a class, list all '
                f"classes in {listed}, one on each line.",
            )
    # With no list to check against, a typing mistake would become a class.
    for pair in combinations(first_use, 2):
        common, rare = sorted(pair, key=videos.__getitem__, reverse=True)
        (name, rows), other = first_use[rare], first_use[common][0]
        if is_number(name) != is_number(other) or _is_misspelling(rare, common):
            raise rows.fault(
                rows.first_row_of(name),
                f"unknown label {name!r}, where others use {other!r}. Correct it or, if both are "
                f"classes, list all of them in {listed}, one on each line.",
            )

    def natural(key: str) -> list[str]:
        return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", key)]

    usual_last = sorted(sorted(spellings, reverse=True), key=spellings.__getitem__)
    usual = {label_key(name): name for name in usual_last}
    return [key if is_number(key) else usual[key] for key in sorted(first_use, key=natural)]


def _is_misspelling(first: str, second: str) -> bool:
    shorter = min(len(first), len(second))
    is_series = re.findall(r"\d+", first) != re.findall(r"\d+", second) or (
        len(first) == len(second) and first[:-1] == second[:-1]
    )
    return not is_series and OSA.distance(first, second) <= min(shorter // 6, 2)
