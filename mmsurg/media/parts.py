"""The order of an operation's files, from their names, and the proof that none is missing."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from mmsurg.errors import UserError, listing

_DATE = r"(?:\d{4}[-_.]?\d\d[-_.]?\d\d|\d\d[-_.]\d\d[-_.]\d{4})"
_TIME = r"\d\d[-_.:h]?\d\d(?:[-_.:m]?\d\d)?"
# A date or a time is one number, however it is punctuated.
_NUMBER = re.compile(rf"(?:{_DATE}\D{{0,4}}{_TIME}|{_DATE}|\d\d(?:[-.:]\d\d){{2}})(?!\d)|\d+")
_CAMERA = re.compile(r"(?<![a-z])(ch|chan|channel|cam|camera|kamera|kanal|view|input)[\W_]*$")
_TOTAL = re.compile(r"\d[\W_]?of[\W_]?(\d+)")
_DAYS = ("%Y%m%d", "%d%m%Y", "%m%d%Y")
# By the count of digits.
_CLOCKS = {
    4: ["%H%M"],
    6: ["%H%M%S"],
    8: list(_DAYS),
    12: [*(f"{day}%H%M" for day in _DAYS), "%y%m%d%H%M%S", "%d%m%y%H%M%S"],
    14: [f"{day}%H%M%S" for day in _DAYS],
}
# What a recorder may lose between two files.
_PAUSE_SECONDS = 5
_RENAME = "name the parts part1, part2 and so on"


def in_order(folder: Path, durations: Mapping[Path, float]) -> list[Path]:
    """The names must count up without a hole, or give start times that fit the durations."""
    files = sorted(durations)
    if len(files) == 1:
        return files
    names = [file.stem.casefold() for file in files]
    unclear = UserError(
        f"{folder}: the order of {listing(file.name for file in files)} is unclear. Give the "
        "parts of an operation one name with a number, as in part1.mp4 and part2.mp4."
    )
    if len({tuple(_NUMBER.split(name)) for name in names}) > 1:
        raise unclear
    columns = zip(*(_NUMBER.findall(name) for name in names), strict=True)
    varying: list[list[str]] = []
    for word, column in zip(_NUMBER.split(names[0]), columns, strict=False):
        if len({*(digits := [re.sub(r"\D", "", number) for number in column])}) > 1:
            if _CAMERA.search(word):
                raise UserError(
                    f"{folder}: {listing(file.name for file in files)} are named as different "
                    f"cameras. Keep one camera's files or, if they follow one another, {_RENAME}."
                )
            varying.append(digits)
        elif varying and len(varying[-1][0]) == 1 and re.fullmatch("0+[01]", digits[0]):
            # In C1_001 and C2_001, each is the first part of something else.
            raise unclear
    if not varying:
        raise unclear
    dates = [digits for digits in varying if len(digits[0]) >= 8 and _clock_readings(digits)]
    counters = [_counts(digits) for digits in varying if digits not in dates]
    counts = min(counters, key=max, default=[])
    if len({*counts}) < len(counts):
        raise unclear
    # Some recorders count on from the operation before, in numbers of two digits or more.
    counts_on = "part" not in names[0] and all(len(n) > 1 for digits in varying for n in digits)
    missing = _first_missing(counts, names[0], counts_on) if counts else None
    if counts and missing is None:
        if any(_orders_differ(counts, other) for other in counters):
            raise unclear
        return [file for _, file in sorted(zip(counts, files, strict=True))]
    fault = None
    for starts, resolution in _clock_readings(varying[0]) if len(varying) == 1 else ():
        timed = sorted(zip(starts, files, strict=True))
        if not (found := _break_in(timed, durations, resolution)):
            return [file for _, file in timed]
        fault = fault or found
    if fault and (not counts or max(counts) - min(counts) > 2 * len(counts)):
        raise UserError(
            f"{folder}: by the times in their names, {fault}. Add any part that is missing or, to "
            f"join these end to end, {_RENAME}."
        )
    if missing is None:
        raise unclear
    raise UserError(
        f"{folder}: part {missing} is missing, which would shift all that follows. Add it, or "
        "number the parts again."
    )


def _counts(digits: Sequence[str]) -> list[int]:
    """A GoPro counts in front of the recording's number: GH010123, GH020123."""
    if all(len(number) == 6 for number in digits) and len({number[2:] for number in digits}) == 1:
        counts = [int(number[:2]) for number in digits]
        if min(counts) <= 2:
            return counts
    return [int(number) for number in digits]


def _first_missing(counts: Sequence[int], name: str, counts_on: bool) -> int | None:
    if min(counts) == 2 or (min(counts) > 2 and not counts_on):
        return 1
    if (total := _TOTAL.search(name)) and len(counts) < int(total[1]):
        counts = [0, *counts, int(total[1]) + 1]
    return next((a + 1 for a, b in pairwise(sorted(counts)) if b > a + 1), None)


def _orders_differ(counts: Sequence[int], other: Sequence[int]) -> bool:
    """Whether `other` counts the files too, but in another order."""
    is_count = sorted(other) == [*range(min(other), min(other) + len(other))]
    return is_count and len({a - b for a, b in zip(counts, other, strict=True)}) > 1


def _clock_readings(digits: Sequence[str]) -> list[tuple[list[datetime], int]]:
    """Each way to read all the numbers as times, with the seconds that their last digit counts."""
    readings = []
    for form in _CLOCKS.get(len(digits[0]), ()) if len({*map(len, digits)}) == 1 else ():
        with suppress(ValueError):
            starts = [datetime.strptime(number, form) for number in digits]
            # strptime also takes fields of one digit, and the year 1.
            is_exact = [start.strftime(form) for start in starts] == list(digits)
            if is_exact and 1900 <= min(starts).year <= max(starts).year < 2100:
                readings.append((starts, 1 if form.endswith("%S") else 60))
    return readings


def _break_in(
    timed: Sequence[tuple[datetime, Path]], durations: Mapping[Path, float], resolution: int
) -> str | None:
    for (start, file), (next_start, next_file) in pairwise(timed):
        pause = (next_start - start).total_seconds() - durations[file]
        if abs(pause) >= max(resolution, 1 + min(_PAUSE_SECONDS, durations[file] / 2)):
            side = "after" if pause > 0 else "before"
            return f"{next_file.name} starts {abs(pause):.0f} s {side} {file.name} ends"
    return None
