"""Whose operation each video shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.sources.formats.column_titles import best_columns
from mmsurg.sources.formats.label_rows import NO_LABEL, label_key
from mmsurg.sources.formats.tables import TABLE_SUFFIXES, Table, read_table
from mmsurg.sources.layout import child

_ROLES = ("video", "patient")


def patient_key(cell: str) -> str:
    """Empty for no patient. 04711 and 4 711 are 4711, as Excel makes of them in some cells only."""
    return "" if cell.strip().lower() in NO_LABEL else label_key("".join(cell.lower().split()))


def is_patient_header(cells: Sequence[str]) -> bool:
    return all(best_columns(cells, role, or_loosely=False) for role in _ROLES)


def patients_by_video(
    base: Path,
    sheets: Sequence[Table],
    noted: Mapping[str, str | None],
    normalise_id: Callable[[str], str],
) -> dict[str, str]:
    """From the table of patients, or else as `noted` with the labels, or else one for each video.

    `sheets` are such tables inside the label files. `noted` has every video.
    """
    files = (child(base, f"patients{suffix}") for suffix in TABLE_SUFFIXES)
    file = next(filter(Path.is_file, files), None)
    tables = [read_table(file, is_patient_header, titles="video,patient")] if file else sheets
    if not tables:
        return {video_id: f"patient {who}" if who else video_id for video_id, who in noted.items()}

    patients: dict[str, str] = {}
    for table in tables:
        for row, video, name in _rows(table):
            if name and video.strip() and patients.setdefault(normalise_id(video), name) != name:
                raise table.fault(row, f"{video.strip()} has another patient above. Keep one row.")
    if missing := [video_id for video_id in noted if video_id not in patients]:
        raise UserError(f"{tables[0].file}: no patient for {listing(missing)}. Add a row for each.")
    first_of: dict[str, str] = {}
    for video_id, who in noted.items():
        if who and patients[other := first_of.setdefault(who, video_id)] != patients[video_id]:
            raise UserError(
                f"{tables[0].file}: {other} and {video_id} have two patients here, and one in the "
                "labels' patient column. Correct one of them."
            )
    return {video_id: patients[video_id] for video_id in noted}


def _rows(table: Table) -> Iterator[tuple[int, str, str]]:
    if not table.header:
        raise table.fault(0, "the table has no header. Start it with the line video,patient.")
    columns = []
    for role in _ROLES:
        best, *others = best_columns(table.header, role)
        if others:
            raise table.fault(0, f"several columns could be the {role}. Keep one.")
        columns.append(table.columns[best])
    return zip(range(len(table.lines)), columns[0], map(patient_key, columns[1]), strict=True)
