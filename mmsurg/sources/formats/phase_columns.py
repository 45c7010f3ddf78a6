"""A table with one row for each case, and a column for each phase's start."""

from dataclasses import replace

import numpy as np

from mmsurg.errors import UserError
from mmsurg.sources.formats.column_roles import (
    Column,
    holds_numbers,
    holds_presence,
    named_columns,
    unknown_columns,
    values_of,
    with_role,
)
from mmsurg.sources.formats.column_titles import phase_name, read_title
from mmsurg.sources.formats.label_rows import label_key
from mmsurg.sources.formats.row_times import RowTimes, unit_name, units_of
from mmsurg.sources.formats.tables import Table
from mmsurg.sources.formats.time_columns import read_times, rough_times


def has_phase_starts(table: Table) -> bool:
    """Whether a table of videos and their patients or subsets has labels too."""
    columns = named_columns(table)
    try:
        return has_phase_columns(table, columns, np.arange(len(table.lines)))
    except UserError:
        # Columns such as age and weight, unless they are given as clock times.
        unknown = (values_of(table, column) for column in with_role(columns, ""))
        return sum(any(":" in value for value in values) for values in unknown) > 1


def has_phase_columns(table: Table, columns: list[Column], videos: np.ndarray) -> bool:
    """Whether the table has this layout. If so, its columns of phases get the role "start"."""
    is_by_case = bool(table.header) and len(np.unique(videos)) == len(videos)
    if not is_by_case or with_role(columns, "label", "presence", "time"):
        return False
    if any(not column.is_given for column in with_role(columns, "start")):
        return False
    numeric = [c for c in with_role(columns, "") if holds_numbers(values_of(table, c))]
    numeric = [c for c in numeric if not holds_presence(values_of(table, c) - {"0"})]
    titles = {column.index: read_title(table.title(column.index)) for column in columns}
    for column in numeric:
        column.role = titles[column.index].bound
    unmarked = with_role(numeric, "")
    if not with_role(columns, "start") and len(unmarked) > 1:
        clocks = [c for c in unmarked if any(":" in value for value in values_of(table, c))]
        phases = [c for c in unmarked if not clocks or c in clocks or values_of(table, c) == {"0"}]
        times = np.array([rough_times(table.columns[column.index]) for column in phases])
        # Durations would not rise from left to right, nor would ages and weights start at 0.
        is_rising = not (times[1:] < np.fmax.accumulate(times)[:-1]).any()
        if not (is_rising and (clocks or (times[0] == 0).any())):
            if any(not holds_numbers(values_of(table, c)) for c in with_role(columns, "")):
                return _undo(numeric)
            raise table.unclear(
                0,
                "are the columns the times at which the phases start? If so, add the word start "
                "to each title, or run:",
                [("start", table.reference(column.index)) for column in phases],
            )
        for column in phases:
            column.role = "start"
    if len(with_role(numeric, "duration")) > 1 and not with_role(columns, "start", "end"):
        raise table.fault(0, "the columns have durations, but no starts. Give each phase's start.")
    return len(with_role(columns, "start") or with_role(numeric, "end")) > 1 or _undo(numeric)


def _undo(columns: list[Column]) -> bool:
    for column in columns:
        column.role = ""
    return False


def read_phase_columns(
    table: Table, columns: list[Column], videos: np.ndarray
) -> tuple[Table, RowTimes, np.ndarray]:
    """A row for each phase that happened: a table of their names, their times, and their videos."""
    for column in with_role(columns, "duration"):
        column.role = ""
    if with_role(columns, ""):
        raise unknown_columns(table, columns, videos)
    timed = with_role(columns, "start", "end")
    units, open_unit = units_of(table, timed)
    if len({unit == "frames" for unit in units.values()}) > 1:
        raise table.fault(0, "some columns count frames and others time. Use one unit.")
    values = {c.index: read_times(table, c.index, units[c.index]) for c in timed}
    names = {column.index: phase_name(table.title(column.index)) for column in timed}
    phases = [column.index for column in with_role(columns, "start") or timed]
    starts = np.array([values[index] for index in phases]).T
    if not with_role(columns, "start"):
        # With only ends, a phase starts where the one before it ends, and the first at 0.
        before = np.fmax.accumulate(np.c_[np.zeros(len(starts)), starts[:, :-1]], axis=1)
        starts = np.where(np.isnan(starts), np.nan, before)
    ends, closing = np.full(starts.shape, np.nan), None
    for column in timed:
        name, unit = names[column.index], unit_name(units[column.index])
        own = [at for at, index in enumerate(phases) if label_key(names[index]) == label_key(name)]
        column.reading = f"is the {column.role} of {name if own else 'the last phase'}, in {unit}"
        if column.role == "end" and own:
            earlier = [at for at in own if phases[at] < column.index]
            ends[:, (earlier or own)[-1]] = values[column.index]
        elif column.role == "end":
            if closing is not None:
                raise table.fault(0, f"no column has the start of {name!r}. Add it.")
            closing = values[column.index]
    if closing is not None:
        latest = np.arange(len(starts)), np.argmax(np.nan_to_num(starts, nan=-1), 1)
        ends[latest] = np.where(np.isnan(ends[latest]), closing, ends[latest])

    rows, places = np.indices(starts.shape).reshape(2, -1)
    order = np.lexsort((starts.ravel(), rows))
    labels = [names[phases[place]] for place in places[order]]
    long = replace(table, header=["phase"], columns=[labels], lines=table.lines[rows])
    in_frames = "frames" in units.values()
    starts, ends = starts.ravel()[order], ends.ravel()[order]
    times = RowTimes("spans", in_frames, starts, ends, True, open_unit)
    return long, times, videos[rows]
