"""A prediction as a CSV, a JSON timeline and subtitles."""

import csv
import json
from pathlib import Path

import numpy as np

from mmsurg.files import as_cell_text, atomic_path, write_text
from mmsurg.prediction.answers import Prediction
from mmsurg.prediction.readings import captions, chosen, column_names, segments
from mmsurg.tasks import runs
from mmsurg.visualization.pages import clock

FORMAT_VERSION = 1
_DECIMALS = 6
# Players read these as markup.
_AS_TEXT = str.maketrans("<>{}\\", "\u2039\u203a()/")


def write_csv(path: Path, prediction: Prediction) -> None:
    """A row for each second that has an answer."""
    picks, values = chosen(prediction), prediction.values
    header = ["second", "time", *(track.replace(" ", "_") for track in picks)]
    header += [c for n, v in values.items() for c in column_names(prediction.task, n, v.shape[1:])]
    cells = [(ids, [*map(as_cell_text, names), ""]) for ids, names in picks.values()]
    # The byte-order mark makes Excel read accents.
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_cell_text, header))
        for second in np.flatnonzero(prediction.has_answer).tolist():
            numbers = np.concatenate([np.ravel(rows[second]) for rows in values.values()])
            labels = (names[ids[second]] for ids, names in cells)
            writer.writerow([second, clock(second), *labels, *_rounded(numbers)])


def write_timeline(path: Path, prediction: Prediction, name: str, digest: str) -> None:
    """Written second by second, since hours of a forecaster's answers are millions of numbers."""
    about = {
        "format": FORMAT_VERSION,
        "video": name,
        "digest": digest,
        "task": prediction.task,
        "classes": prediction.classes,
        "notes": list(prediction.notes),
        "seconds": len(prediction),
        "segments": {
            t.replace(" ", "_"): segments(*pick) for t, pick in chosen(prediction).items()
        },
    }
    has_answer = prediction.has_answer
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(json.dumps(about, indent=1).removesuffix("\n}"))
        for value, rows in prediction.values.items():
            file.write(f',\n "{value}": [')
            for second, row in enumerate(rows):
                text = json.dumps(_rounded(row) if has_answer[second] else None)
                file.write(f"{',' * (second > 0)}\n  {text}")
            file.write("\n ]")
        file.write("\n}\n")


def write_subtitles(path: Path, prediction: Prediction) -> None:
    """SubRip, which every player reads."""
    texts = np.array(captions(prediction), object)
    cues = [(start, end) for start, end in zip(*runs(texts), strict=True) if texts[start].strip()]
    blocks = []
    for number, (start, end) in enumerate(cues, 1):
        lines = filter(str.strip, texts[start].translate(_AS_TEXT).splitlines())
        blocks.append("\n".join([str(number), f"{clock(start)},000 --> {clock(end)},000", *lines]))
    write_text(path, "".join(f"{block}\n\n" for block in blocks))


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(float).round(_DECIMALS).tolist()
