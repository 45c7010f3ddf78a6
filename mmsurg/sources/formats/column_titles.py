"""What a table's columns hold, by their titles."""

from collections.abc import Sequence

from mmsurg.sources.formats.tables import Table, words

POINT_WORDS = ("frame", "frames", "time", "timestamp", "second", "seconds", "sec", "t")
# The first role that has a word of the title is the column's. Its likeliest words come first.
_ROLES = {
    "other": ("note", "notes", "comment", "comments", "remarks", "confidence", "score"),
    "duration": ("duration", "length"),
    "start": ("start", "started", "begin", "from", "onset"),
    "end": ("end", "ended", "stop", "stopped", "to", "until", "finish", "finished"),
    "point": POINT_WORDS,
    "patient": ("patient", "pat", "mrn", "pid"),
    "split": ("split", "subset", "partition"),
    "video": ("video", "videos", "file", "filename", "recording", "case"),
    "about": (
        "subject",
        "surgeon",
        "date",
        "annotator",
        "annotated",
        "hospital",
        "centre",
        "center",
    ),
}
_FILLERS = {"id", "name", "number", "no", "nr", "code", "file", "path"}


def role_of(title: str) -> str:
    parts = _words(title)
    if [word for word in parts if word not in {*_FILLERS, "video"}] == ["part"]:
        return "part"
    return next((role for role, known in _ROLES.items() if {*known} & {*parts}), "label")


def best_columns(header: Sequence[str], role: str, *, or_loosely: bool = True) -> list[int]:
    """Those whose titles name it best. "Patient ID" names the patient; "Patient age" loosely."""
    known, fits = _ROLES[role], {}
    for column, title in enumerate(header):
        rest = [word for word in _words(title) if word not in _FILLERS] or _words(title)[:1]
        if len(rest) == 1 and rest[0] in known:
            fits[column] = known.index(rest[0])
        elif or_loosely and role_of(title) == role:
            fits[column] = len(known)
    return [column for column, fit in fits.items() if fit == min(fits.values())]


def cells_of(table: Table, role: str) -> Sequence[str]:
    return next((table.columns[column] for column in best_columns(table.header, role)), ())


def _words(title: str) -> list[str]:
    parts = words(title)
    is_patient = parts in (["hospital", "number"], ["hospital", "no"])
    return ["patient"] if is_patient or parts == ["medical", "record", "number"] else parts
