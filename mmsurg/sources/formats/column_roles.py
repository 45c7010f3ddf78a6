"""The role of every column of a label table: from an option, its title, or what it holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.media.images import IMAGE_NAME
from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.sources.formats.column_titles import TOOL_WORDS, best_columns, read_title
from mmsurg.sources.formats.label_rows import is_blank
from mmsurg.sources.formats.patient_tables import SUBJECT_KEYS
from mmsurg.sources.formats.split_files import SUBSETS, subset_name
from mmsurg.sources.formats.tables import Table, name_key
from mmsurg.sources.formats.time_columns import rough_times

TIME_ROLES = ("start", "end", "duration", "time")
# How a cell says that a tool is in view, or is not.
PRESENCE = {"0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}
_NO_LABELS = {"notes": "notes", "about": "facts about the recording"}
_BY_POSITION = {1: ["label"], 2: ["time", "label"], 3: ["start", "end", "label"]}


@dataclass
class Column:
    """How one column is read.

    Args:
        index: Its position, from 0.
        role: One of `read_options.ROLES`, or "" while it has none.
        reading: What it was taken for, in words. The reader of each role fills this in.
        is_given: Whether `--column` gave the role.
    """

    index: int
    role: str = ""
    reading: str = ""
    is_given: bool = False

    def ignore(self, kind: str) -> None:
        self.role, self.reading = "ignore", f"is not read ({kind})"


def with_role(columns: Sequence[Column], *roles: str) -> list[Column]:
    return [column for column in columns if column.role in roles]


def values_of(table: Table, column: Column) -> set[str]:
    # "No focal subject" is what BORIS writes in a blank cell.
    cells = {cell.strip().lower() for cell in {*table.columns[column.index]}}
    return {cell for cell in cells if not is_blank(cell)} - {"no focal subject"}


def holds_numbers(values: set[str]) -> bool:
    """Times and quantities count, as 1:30 and "10 min" do. "1 Access" and "2 Closure" are text."""
    numeric = [value for value in values if re.match(r"[-+~<>.]?\s?\d", value)]
    words = {word for value in numeric for word in re.findall(r"[^\W\d_]{4,}", value)}
    words = {word.rstrip("s") for word in words if not read_title(word).unit}
    return bool(numeric) and 2 * len(numeric) >= len(values) and len(words) < 2


def holds_presence(values: set[str]) -> bool:
    return bool(values) and values - {"-1"} <= PRESENCE.keys()


def is_in_tool_folder(table: Table) -> bool:
    folder = table.file.absolute().parent
    return folder.name.lower() in TOOL_WORDS and folder.parent.name.lower() == "labels"


def named_columns(table: Table) -> list[Column]:
    """Each column, with the role that an option, its title or unmistakable contents give it."""
    columns = [Column(index) for index in range(len(table.columns))]
    for column in columns:
        title = table.title(column.index)
        column.role = table.options.role_of(title) or table.options.role_of(str(column.index + 1))
        column.is_given = bool(column.role)
        if column.role == "ignore":
            column.ignore("as asked")
        elif not column.role:
            _name(table, column)
    if not table.header:
        _name_by_position(table, columns)
    _find_presence(table, columns)
    for role in ("video", "patient", "split"):
        _keep_one(table, with_role(columns, role))
    return columns


def _name(table: Table, column: Column) -> None:
    title = read_title(table.title(column.index))
    if title.role in (*TIME_ROLES, "label", "presence"):
        column.role = title.role
        return
    if not table.header and len(table.columns) in _BY_POSITION:
        return
    values = values_of(table, column)
    # mmsurg's own predictions start so. A task may add any columns of numbers.
    is_ours = table.header[:2] == ["second", "time"]
    is_fractional = any(re.fullmatch(r"-?\d*[.,]\d+(e-\d+)?|\de-\d+", value) for value in values)
    if not values:
        column.ignore("it is empty")
    elif all(IMAGE_NAME.fullmatch(value.rpartition("/")[2]) for value in values):
        column.ignore("the names of images")
    elif title.role == "part":
        if len(values) > 1:
            raise table.unclear(
                0,
                f"do the times start again with each {table.describe(column.index)}? Count them on "
                "from the start of the first part, and remove that column. If they count on, run:",
                [("ignore", table.reference(column.index))],
            )
        column.ignore("it names one part")
    elif title.role in ("video", "patient", "split"):
        column.role = title.role
    elif title.role in _NO_LABELS:
        column.ignore(_NO_LABELS[title.role])
    elif is_fractional and (title.role == "probability" or is_ours) and holds_numbers(values):
        column.ignore("a model's outputs")
    elif all(subset_name(value) in SUBSETS for value in values):
        column.role = "split"
    elif all(value.endswith(VIDEO_SUFFIXES) for value in values):
        column.role = "video"
    elif is_ours and not holds_numbers(values):
        column.role = "label"


def _name_by_position(table: Table, columns: list[Column]) -> None:
    roles = _BY_POSITION.get(len(columns), [])
    if roles and not with_role(columns, *TIME_ROLES):
        # Two rows are enough to tell, and each frame of a long video may have one.
        samples = [{cells[0].strip(), cells[-1].strip()} for cells in table.columns[:-1]]
        if all(map(holds_numbers, samples)):
            for column, role in zip(columns, roles, strict=True):
                column.role = column.role or role


def _find_presence(table: Table, columns: list[Column]) -> None:
    """Columns of 0 and 1. One alone could be anything, unless the folder says that it is a tool."""
    unknown = [c for c in with_role(columns, "") if table.title(c.index)]
    unknown = [c for c in unknown if holds_presence(values_of(table, c))]
    if not (is_in_tool_folder(table) or unknown[1:] or with_role(columns, "presence")):
        return
    times = with_role(columns, "start") or with_role(columns, "time")
    is_one_video = not times or all(np.diff(rough_times(table.columns[times[0].index])) > 0)
    for column in columns:
        if column.is_given or column in times[:1] or not table.title(column.index):
            continue
        # A tool may be called File or Stop. Such a column of 1s alone may well be what it says.
        values = values_of(table, column)
        is_tool = column.role not in ("patient", "split", "label") and values != {"1"}
        is_tool = is_tool and (column.role != "video" or is_one_video)
        if column in unknown or (is_tool and holds_presence(values)):
            column.role, column.reading = "presence", ""


def _keep_one(table: Table, claims: list[Column]) -> None:
    """Of several columns for one role, the best named serves if the others group rows alike."""
    if len(claims) < 2:
        return
    best = best_columns([table.title(column.index) for column in claims], claims[0].role)
    first = next((column for column in claims if column.is_given), claims[best[0] if best else 0])
    for column in claims:
        if column is first:
            continue
        if not group_alike(table, first, column):
            role = "patient" if first.role == "video" else "ignore"
            raise table.unclear(
                0,
                f"both {table.describe(first.index)} and {table.describe(column.index)} could be "
                f"the {first.role}, and they differ. Remove one or, to take the first"
                f"{' and the other for the patient' if role == 'patient' else ''}, run:",
                [(first.role, table.reference(first.index)), (role, table.reference(column.index))],
            )
        column.ignore(f"it goes with {table.describe(first.index)}")


def group_alike(table: Table, first: Column, second: Column) -> bool:
    """Whether each value of one column stands beside one value of the other."""
    pairs = {*zip(table.columns[first.index], table.columns[second.index], strict=True)}
    pairs = {(a.strip().lower(), b.strip().lower()) for a, b in pairs}
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def name_the_rest(table: Table, columns: list[Column], videos: np.ndarray) -> None:
    """Text that changes over a video is a track. Anything else with no role is refused.

    Args:
        table: The table.
        columns: As `named_columns` gave them. They are changed in place.
        videos: For each row, a number that stands for its video.
    """
    values = {column.index: values_of(table, column) for column in with_role(columns, "")}
    for column in with_role(columns, ""):
        if table.header and not table.title(column.index) and column.index:
            row = next(row for row, cell in enumerate(table.columns[column.index]) if cell.strip())
            raise table.unclear(
                row,
                "more cells than the header has. Quote any name with a comma, or give the column "
                "a title. To leave it out, run:",
                [("ignore", table.reference(column.index))],
            )
        if _numbers_the_rows(table, column, videos, bool(with_role(columns, *TIME_ROLES))):
            column.ignore("row numbers")
        elif _is_subject(table, columns, column, videos):
            column.role = "patient"
    texts = [c for c in with_role(columns, "") if not holds_numbers(values[c.index])]
    if with_role(columns, *TIME_ROLES) or len(columns) == 1:
        is_alone = len(texts) == 1 and not with_role(columns, "label", "presence")
        for column in texts:
            if is_alone or not _describes_videos(table, columns, column, videos):
                column.role = "label"
        if not with_role(columns, "label", "presence"):
            _take_the_only_candidate(table, columns)
    if with_role(columns, ""):
        raise unknown_columns(table, columns, videos)


def _numbers_the_rows(table: Table, column: Column, videos: np.ndarray, has_times: bool) -> bool:
    title, cells = table.title(column.index), table.columns[column.index]
    if not table.header or (title and read_title(title).role != "number"):
        return False
    numbers = rough_times(cells)
    if not has_times:
        return len(cells) > 1 and bool((np.diff(numbers) == 1).all())
    is_whole = bool((numbers % 1 == 0).all())
    return is_whole and len({*zip(videos.tolist(), cells, strict=True)}) == len(cells)


def _is_subject(table: Table, columns: list[Column], column: Column, videos: np.ndarray) -> bool:
    """A subject is the patient only if each video has one and they differ. Else it is who acts."""
    is_subject = name_key(table.title(column.index)) in SUBJECT_KEYS
    is_free = with_role(columns, "video") and not with_role(columns, "patient")
    return is_subject and bool(is_free) and _describes_videos(table, columns, column, videos)


def _describes_videos(
    table: Table, columns: list[Column], column: Column, videos: np.ndarray
) -> bool:
    """Whether it is the same throughout each of several videos, as a patient's name is."""
    if not with_role(columns, "video") and (starts := with_role(columns, "start", "time")):
        restarts = np.diff(rough_times(table.columns[starts[0].index])) < 0
        videos = np.r_[0, np.cumsum(restarts)]
    firsts: dict[int, str] = {}
    for video, cell in zip(videos.tolist(), table.columns[column.index], strict=True):
        if cell.strip() not in (firsts.setdefault(video, cell.strip()), ""):
            return False
    return len({*firsts.values()} - {""}) > 1


def _take_the_only_candidate(table: Table, columns: list[Column]) -> None:
    """With no column of labels, ids under an unknown title or text under "comment" are they."""
    notes = [c for c in columns if read_title(table.title(c.index)).role == "notes"]
    notes = [c for c in notes if not c.is_given and values_of(table, c)]
    candidates = with_role(columns, "") + notes
    if len(candidates) == 1:
        values = values_of(table, candidates[0])
        if not holds_numbers(values) or _holds_class_ids(table, columns, candidates[0]):
            candidates[0].role = "label"


def _holds_class_ids(table: Table, columns: list[Column], column: Column) -> bool:
    """Small whole numbers that cannot be an end, a duration or a time within the row."""
    values = values_of(table, column)
    if not all(re.fullmatch(r"-?\d{1,2}(\.0)?", value) for value in values):
        return False
    bounds = with_role(columns, "start", "time")[:1] + with_role(columns, "end")[:1]
    if len(bounds) < 2:
        return not with_role(columns, "start") and 2 * len(values) < len(table.lines)
    ids, starts, ends = (rough_times(table.columns[c.index]) for c in (column, *bounds))
    return not (((starts <= ids) & (ids <= ends)).all() or (abs(ends - starts - ids) <= 1).all())


def unknown_columns(table: Table, columns: list[Column], videos: np.ndarray) -> UserError:
    """The refusal of the columns that have no role, with the likeliest roles as a command."""
    unknown = with_role(columns, "")
    times = {c.index: rough_times(table.columns[c.index]) for c in columns}
    numeric = [c for c in unknown if holds_numbers(values_of(table, c))]
    if not with_role(columns, "start", "time"):
        steps = {c.index: np.diff(times[c.index]) for c in numeric}
        rising = [c for c in numeric if 2 * (steps[c.index] > 0).sum() >= len(table.lines) - 1]
        for end in with_role(columns, "end")[:1]:
            # A start is before its end, and not before the end above.
            above = np.r_[0, np.where(np.diff(times[end.index]) > 0, times[end.index][:-1] - 1, 0)]
            rising = [c for c in rising if not (times[c.index] > times[end.index]).any()]
            rising = [c for c in rising if not (times[c.index] < above).any()]
        # Row numbers rise too, but so do the frames of a table that has a row for each.
        uneven = [c for c in rising if (steps[c.index] != 1).any() or len(table.lines) < 3]
        if uneven:
            min(uneven, key=lambda c: np.nansum(times[c.index])).role = "start"
        elif rising:
            rising[0].role = "time"
    for start in with_role(columns, "start")[-1:] or with_role(columns, "time")[:1]:
        starts = times[start.index]
        following = np.r_[np.where(np.diff(starts) > 0, starts[1:], np.inf), np.inf]
        for role, offset in (("end", 0), ("duration", starts)):
            for column in with_role(numeric, ""):
                ends = times[column.index] + offset
                fits = not ((ends < starts) | (ends > following + 1)).any()
                # Rows fill a fair share of the time until the next. A score of 0 to 6 does not.
                shares = ((ends - starts) / (following - starts))[np.isfinite(following)]
                fits = fits and not (shares.size and shares.mean() < 0.25)
                if fits and (ends > starts).any() and not with_role(columns, "end", "duration"):
                    column.role = role
    has_restarts = any((np.diff(times[c.index]) < 0).any() for c in with_role(columns, "start"))
    for column in sorted(with_role(unknown, ""), key=lambda column: column in numeric):
        is_last = not with_role(columns, "label", "presence") and not with_role(columns, "")[1:]
        if not is_last and _describes_videos(table, columns, column, videos):
            options = ["video", "patient"] if has_restarts else ["patient"]
            column.role = next((role for role in options if not with_role(columns, role)), "ignore")
        elif not is_last and len(values_of(table, column)) == 1:
            column.role = "ignore"
        elif column not in numeric or not with_role(columns, "label", "presence"):
            column.role = "label"
        else:
            column.role = "presence" if holds_presence(values_of(table, column)) else "ignore"
    names = listing(table.describe(column.index) for column in unknown)
    if not with_role(columns, *TIME_ROLES) and len(columns) > 1:
        return table.fault(
            0,
            f"it is not clear what {names} {'hold' if unknown[1:] else 'holds'}, and no column has "
            "times. Use the header start,end,phase for labels, video,patient for patients, or "
            'video,split for a split. A sheet that is none of these can be called "notes".',
        )
    return table.unclear(
        0,
        f"it is not clear what {names} {'hold' if unknown[1:] else 'holds'}. Give each column a "
        'known title, such as start, end, patient, notes or "grade label". Or check the roles in '
        "this command (video, patient, start, end, duration, label or ignore), and run it:",
        [(column.role, table.reference(column.index)) for column in unknown],
    )
