"""The classes of a custom dataset's track: those in its list, or else those that its labels use."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from rapidfuzz.distance import OSA

from mmsurg.errors import UserError
from mmsurg.sources.custom.class_lists import ClassList, read_class_list
from mmsurg.sources.formats.label_rows import NO_LABEL, LabelRows, label_key
from mmsurg.sources.formats.presence import PresenceRows
from mmsurg.sources.formats.tables import is_number

_MOST_CLASSES = 500
_CLOSING = re.compile(r"(end|stop|finish(ed)?)([ _]of[ _].*)?", re.IGNORECASE)


def classes_of(
    track: str, files: Sequence[LabelRows], lists: Sequence[Path], place: Path
) -> ClassList:
    """From the one file in `lists`, or else from the labels. `place` is where a list would go."""
    single = [rows for rows in files if not isinstance(rows, PresenceRows)]
    several = [rows for rows in files if isinstance(rows, PresenceRows)]
    if single and several:
        raise single[0].fault(
            0, f"in {several[0].file}, several {track} labels can hold at once. Use one layout."
        )
    by_key = {label_key(name): name for rows in several for name in rows.names}
    columns = [by_key[key] for key in sorted(by_key)]
    if lists[1:]:
        raise UserError(f"{lists[0]} and {lists[1]} both list the {track} classes. Keep one.")
    if not lists:
        return ClassList(place, columns if several else _used_in(single, place))
    used = {*columns, *(name for rows in single for name in rows.names)}
    return read_class_list(lists[0], {*map(label_key, used)})


def _used_in(files: Sequence[LabelRows], listed: Path) -> list[str]:
    """Sorted by name, so that the order does not depend on which videos there are."""
    first_use: dict[str, tuple[str, LabelRows]] = {}
    videos: dict[str, set[int]] = {}
    spellings = Counter[str]()
    for index, rows in enumerate(files):
        names = [rows.names[code] for code in np.unique(rows.codes)]
        spellings.update(names)
        used = {label_key(name): name for name in names if name.lower() not in NO_LABEL}
        for key, name in used.items():
            videos.setdefault(key, set()).add(index)
            first_use.setdefault(key, (name, rows))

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
        common, rare = sorted(pair, key=lambda key: len(videos[key]), reverse=True)
        (name, rows), other = first_use[rare], first_use[common][0]
        is_slip = _is_misspelling(name, other) and not _go_together(videos[rare], videos[common])
        if is_slip or is_number(name) != is_number(other):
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


def _go_together(rare: set[int], common: set[int]) -> bool:
    """A typing mistake takes the right name's place. Two classes share video after video."""
    return len(rare & common) >= max(2, len(rare) / 2)


def _is_misspelling(first: str, second: str) -> bool:
    keys = label_key(first), label_key(second)
    if (distance := OSA.distance(*keys, score_cutoff=2)) > min(min(map(len, keys)) // 6, 2):
        return False
    words = [re.findall(r"[^\W_]+", name.casefold()) for name in (first, second)]
    ours, theirs = ("".join(w for w in a if w not in b) for a, b in (words, words[::-1]))
    # Step 1 and 2, Suturing A and B, Port II and III, Anastomosis GJ and JJ.
    is_series = (
        re.findall(r"\d+", ours) != re.findall(r"\d+", theirs)
        or (len(ours) == len(theirs) and ours[:-1] == theirs[:-1])
        or min(len(ours), len(theirs)) < 4 * distance
    )
    # Insufflation and Desufflation, Intubation and Extubation, Clamping and Unclamping.
    has_other_prefix = distance == 2 and ours[:1] != theirs[:1]
    return not is_series and not has_other_prefix
