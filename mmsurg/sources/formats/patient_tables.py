"""Tables that say whose operation each video shows."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.sources.formats.column_titles import best_columns, read_title
from mmsurg.sources.formats.label_rows import NO_LABEL, label_key
from mmsurg.sources.formats.tables import Table, name_key, read_sheets, read_tables

SUBJECT_KEYS = ("subject", "subjectid")
_ROLES = ("video", "patient")


def patient_key(cell: str) -> str:
    """Empty for no patient. 04711, 4 711 and 4,711 are 4711, as Excel changes only some cells."""
    text = "".join(unicodedata.normalize("NFKC", cell).lower().split())
    if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        text = text.replace(",", "")
    return "" if text in NO_LABEL else label_key(text)


def is_patient_header(cells: Sequence[str]) -> bool:
    return all(_columns(cells))


def _columns(header: Sequence[str]) -> list[list[int]]:
    """Those that could be the video, and those that could be the patient."""
    videos, patients = (best_columns(header, role, or_loosely=False) for role in _ROLES)
    subjects = [column for column, title in enumerate(header) if name_key(title) in SUBJECT_KEYS]
    return [videos, patients or subjects]


def has_times(header: Sequence[str]) -> bool:
    return any(title.role == "time" or title.bound == "start" for title in map(read_title, header))


def read_patient_tables(file: Path) -> list[Table]:
    def is_header(cells: list[str]) -> bool:
        return bool(best_columns(cells, "video", or_loosely=False))

    return list(read_tables(file, is_header, titles="video,patient").values())


def is_patient_table(file: Path) -> bool:
    """Whether a file of any name has columns of videos and patients, and none of times."""
    try:
        tables = read_sheets(file, has_times, is_patient_header).values()
    except UserError:
        return False
    has_labels = any(has_times(table.header) for table in tables)
    return not has_labels and any(is_patient_header(table.header) for table in tables)


def patient_columns(table: Table) -> tuple[int, int]:
    """Those of the videos and of the patients. Of two columns, the second needs no known title."""
    found = _columns(table.header)
    if (
        len(table.header) == 2
        and len(found[0]) == 1
        and read_title(table.header[1 - found[0][0]]).role in ("", "number")
    ):
        found[1] = [1 - found[0][0]]
    for role, columns in zip(_ROLES, found, strict=True):
        if len(columns) != 1:
            raise table.fault(
                0,
                f"which of the columns {listing(table.header) or 'with no header'} is the {role}? "
                f'Call it "{role}", and give the others another title.',
            )
    return found[0][0], found[1][0]


def patient_rows(table: Table) -> Iterator[tuple[int, str, str]]:
    """Each row that has both: its index, its video as typed, and its `patient_key`."""
    videos, patients = (table.columns[column] for column in patient_columns(table))
    for row in range(len(videos)):
        video = table.value(videos, row, "video")
        if video and (patient := patient_key(table.value(patients, row, f"patient for {video}"))):
            yield row, video, patient
