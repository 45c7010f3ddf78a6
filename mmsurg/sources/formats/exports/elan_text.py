"""ELAN's tab-delimited text: a column for each tier under a header, or a row for each annotation.

ELAN can write each of the start, the end and the duration in several formats side by side.
"""

import re

from mmsurg.sources.formats.exports.opened import OpenedFile, stripped
from mmsurg.sources.formats.exports.spans import Export, media_name
from mmsurg.sources.formats.tables import Rows

_TIME_TITLE = re.compile(r"(.+) - (hh:mm:ss\.ms|ss\.msec|msec|pal|ntsc|pal-50fps)")
# The formats that are read, best first, and how many of their units make a second.
_PER_SECOND = {"hh:mm:ss.ms": 1, "ss.msec": 1, "msec": 1000}
_CLOCK = r"\d\d:\d\d:\d\d\.\d{3}"
_TEXT = r"(?![\d.:]+\t)[^\t\n]"
# A tier and a participant, who may be blank, come before the times.
_ROW = re.compile(rf"^{_TEXT}+\t(?:{_TEXT}+)?\t(?:(?:{_CLOCK}|\d+\.\d+)\t(?:\d+\t)?){{2}}", re.M)


def read_elan_text(file: OpenedFile) -> Export | None:
    export = Export(file.path, "ELAN")
    is_tabbed = "\t" in file.head and '"end time - ' not in file.head
    if is_tabbed and ("end time - " in file.head or _ROW.search(file.head)):
        # ELAN quotes nothing, so a quote is part of the label.
        lines = enumerate(file.text.split("\n"), 1)
        sheets = {"": stripped([(n, line.split("\t")) for n, line in lines if line.strip()])}
    else:
        sheets = file.sheets("end time - ")
    if len(sheets) != 1:
        return None
    # The media files are named on top, after a #.
    rows = [(n, row) for n, row in next(iter(sheets.values())) if not re.match('"?#', row[0])]
    for at, (_, row) in enumerate(rows[:10]):
        if any(re.match("begin time - ", cell, re.I) for cell in row):
            return _read_columns(export, rows[at:])
    return _read_rows(export, rows) if rows and _ROW.match("\t".join(rows[0][1])) else None


def _read_columns(export: Export, rows: Rows) -> Export | None:
    (top, header), titles = rows[0], [title.lower() for title in rows[0][1]]
    if not all(_TIME_TITLE.fullmatch(t) for t in titles if re.match("(begin|end) time - ", t)):
        return None
    forms = [f for f in _PER_SECOND if {f"begin time - {f}", f"end time - {f}"} <= {*titles}]
    if not forms:
        raise export.fault(top, "export it again with begin and end times as hh:mm:ss.ms.")
    bounds = [titles.index(f"{side} time - {forms[0]}") for side in ("begin", "end")]
    others = [column for column, title in enumerate(titles) if not _TIME_TITLE.fullmatch(title)]
    tiers = [column for column in others if titles[column] not in ("file", "file path", "tier")]
    export.say(f"Times are read from {header[bounds[0]]!r} and {header[bounds[1]]!r}.")
    export.say("Each tier's column is a track.")
    for line, row in rows[1:]:
        if row == header:
            continue
        if any(row[len(header) :]):
            raise export.fault(line, "more cells than the header has. Export it again.")
        row = row + [""] * len(header)
        cells = dict(zip(titles, row, strict=False))
        start, end = (export.number(row[at], line) / _PER_SECOND[forms[0]] for at in bounds)
        video = media_name(cells.get("file", "")).removesuffix(".eaf")
        for column in tiers:
            export.add(video, cells.get("tier") or header[column], row[column], start, end, line)
    return export.finished()


def _read_rows(export: Export, rows: Rows) -> Export:
    first = rows[0][1]
    # The start's formats end where the first of them comes again.
    kinds = [(":" in cell, "." in cell) for cell in first]
    end_at = kinds.index(kinds[2], 3) if kinds[2] in kinds[3:] else 3
    # An export of several files ends each row with the file's name and path.
    files = [at for at, cell in enumerate(first) if cell.lower().endswith(".eaf")]
    width = 1 + max(at for _, row in rows for at, cell in enumerate(row) if cell)
    label_at = files[0] - 1 if files else width - 1
    if label_at not in (2 * end_at - 2, 3 * end_at - 4):
        raise export.fault(rows[0][0], "export it again with a separate column for each tier.")
    export.say(
        f"Column 1 is the tier, and so the track. Columns 3 and {end_at + 1} are its start and "
        f"end, and column {label_at + 1} is the label."
    )
    for line, row in rows:
        row = row + [""] * width
        video = media_name(row[files[0]]).removesuffix(".eaf") if files else ""
        start, end = (export.number(row[at], line) for at in (2, end_at))
        export.add(video, row[0], row[label_at], start, end, line)
    return export.finished()
