"""MS-TCN's layout: groundTruth/ has a label on each line for each frame, mapping.txt numbers the
classes, bundles list the videos of a subset, and results are one long line of labels."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from mmsurg.errors import listing
from mmsurg.sources.formats.exports.opened import OpenedFile
from mmsurg.sources.formats.exports.spans import Export
from mmsurg.sources.formats.tables import read_text
from mmsurg.sources.layout import child, visible

_TOOL = "MS-TCN"
_RESULTS = "### frame level recognition: ###"
_HINT = "It is the rate of the features, such as 15 for GTEA and Breakfast, or 30 for 50 Salads."


def read_mstcn(file: OpenedFile) -> Export | None:
    """A file of results, a mapping or a bundle. Labels alone are a plain table of one column."""
    export = Export(file.path, _TOOL)
    if file.head.startswith(_RESULTS):
        labels = file.text[len(_RESULTS) :].split()
        _add_frames(export, "", labels, export.rate(file.fps, _HINT), line=2)
        return export.finished()
    if file.suffix == ".bundle":
        export.say("It lists the videos of a subset, and has no labels.")
    elif file.path.name.lower() == "mapping.txt" and _mapping(file.text):
        export.say("It lists the classes, and has no labels.")
    return export if export.how else None


def read_mstcn_folder(folder: Path, fps: float | None) -> Export | None:
    mapping = child(folder.parent if _is_ground_truth(folder) else folder, "mapping.txt")
    if not mapping.is_file() or not (names := _mapping(read_text(mapping))):
        return None
    export = Export(folder, _TOOL)
    truth = next(filter(_is_ground_truth, visible(folder)), folder)
    files = [f for f in visible(truth) if f.suffix.lower() == ".txt" and f != mapping]
    fps = export.rate(fps, _HINT)
    for file in files:
        labels = [line.strip() for line in read_text(file).rstrip().splitlines()]
        for line, label in enumerate(labels or [""], 1):
            if not label or re.search(r"[\t,;]|^\d+ ", label):
                raise Export(file, _TOOL).fault(
                    line, "expected one label on each line. Correct it."
                )
        _add_frames(export, file.stem, [names.get(label, label) for label in labels], fps)
    if unlisted := sorted({span.label for span in export.spans} - {*names.values()}):
        export.say(f"mapping.txt lacks {listing(unlisted)}, so it is not these labels' class list.")
    else:
        export.classes["phase"] = list(names.values())
    if others := {*visible(folder), *visible(truth)} - {*files, mapping, truth}:
        export.say(f"Not read as labels: {listing(sorted(path.name for path in others))}.")
    return export.finished()


def _is_ground_truth(folder: Path) -> bool:
    return folder.name.lower() == "groundtruth"


def _mapping(text: str) -> dict[str, str]:
    """Each class's name by its id, or nothing if the text is no such list."""
    rows = [line.strip().split(None, 1) for line in text.splitlines() if line.strip()]
    is_mapping = all(len(row) == 2 and row[0].isdecimal() for row in rows)
    return {row[0]: row[1] for row in rows} if is_mapping else {}


def _add_frames(
    export: Export, video: str, labels: Sequence[str], fps: float, line: int | None = None
) -> None:
    export.say(f"There is a label for each frame, at {fps:g} frames a second.")
    first = 0
    for label, run in groupby(labels):
        after = first + len(list(run))
        export.add(video, "phase", label, first / fps, after / fps, line or first + 1)
        first = after
