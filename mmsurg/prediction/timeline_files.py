"""A prediction as a CSV, a JSON timeline and subtitles."""

import csv
import json
from pathlib import Path

import numpy as np

from mmsurg.files import as_cell_text, atomic_path, write_text
from mmsurg.prediction.answers import Prediction, rounded
from mmsurg.tasks import runs
from mmsurg.visualization.pages import clock

FORMAT_VERSION = 1
# Players read these as markup.
_AS_TEXT = str.maketrans("<>{}\\", "\u2039\u203a()/")


def write_csv(path: Path, prediction: Prediction) -> None:
    """A row for each second that has an answer."""
    picks, values = prediction.labels(), prediction.values
    header = ["second", "time", *picks]
    header += [column for name in values for column in prediction.task.output_columns(name)]
    cells = [(ids, [*map(as_cell_text, names), ""]) for ids, names in picks.values()]
    # The byte-order mark makes Excel read accents.
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_cell_text, header))
        for second in np.flatnonzero(prediction.has_answer).tolist():
            numbers = np.concatenate([np.ravel(rows[second]) for rows in values.values()])
            labels = (names[ids[second]] for ids, names in cells)
            writer.writerow([second, clock(second), *labels, *rounded(numbers)])


def write_timeline(path: Path, prediction: Prediction, name: str, digest: str) -> None:
    """Written second by second, since hours of a forecaster's answers are millions of numbers."""
    about = {
        "format": FORMAT_VERSION,
        "video": name,
        "digest": digest,
        "checkpoint": prediction.checkpoint,
        "task": prediction.task.settings,
        "classes": prediction.classes,
        "notes": list(prediction.notes),
        "seconds": len(prediction),
        "segments": {name: _segments(*labels) for name, labels in prediction.labels().items()},
    }
    has_answer = prediction.has_answer
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(json.dumps(about, indent=1).removesuffix("\n}"))
        for value, rows in prediction.values.items():
            file.write(f',\n "{value}": [')
            for second, row in enumerate(rows):
                text = json.dumps(rounded(row) if has_answer[second] else None)
                file.write(f"{',' if second else ''}\n  {text}")
            file.write("\n ]")
        file.write("\n}\n")


def _segments(ids: np.ndarray, names: list[str]) -> list[dict[str, object]]:
    return [
        {"start": int(start), "end": int(end), "label": names[ids[start]]}
        for start, end in zip(*runs(ids), strict=True)
        if ids[start] >= 0
    ]


def write_subtitles(path: Path, prediction: Prediction) -> None:
    """SubRip, which every player reads."""
    texts = prediction.captions()
    cues = [(start, end) for start, end in zip(*runs(texts), strict=True) if texts[start].strip()]
    blocks = []
    for number, (start, end) in enumerate(cues, 1):
        lines = filter(str.strip, texts[start].translate(_AS_TEXT).splitlines())
        blocks.append("\n".join([str(number), f"{clock(start)},000 --> {clock(end)},000", *lines]))
    write_text(path, "".join(f"{block}\n\n" for block in blocks))
