"""One video's predictions, from a table or from a file of MS-TCN's results."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mmsurg.errors import UserError
from mmsurg.evaluation.prediction_files import NO_FRAME
from mmsurg.sources import Source
from mmsurg.sources.formats.label_files import read_label_file, read_track
from mmsurg.sources.formats.label_rows import LabelRows, label_key
from mmsurg.sources.formats.label_tracks import DEFAULT_TRACK, PREDICTED
from mmsurg.sources.formats.tables import read_text

_MSTCN_TITLE = "### frame level recognition: ###"


def is_mstcn_result(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        # Without the zero bytes that a PowerShell redirection puts between the letters.
        return _MSTCN_TITLE.encode() in stream.read(200).replace(b"\0", b"").lower()


def _read_mstcn_result(file: Path) -> LabelRows:
    """After its title, one line has a label for each frame, with spaces between them."""
    labels = read_text(file).lstrip().partition("\n")[2].split()
    if not labels:
        raise UserError(f"{file}, line 2: there are no labels. Run the prediction again.")
    names, codes = np.unique(labels, return_inverse=True)
    frames, lines = np.arange(len(labels), dtype=float), np.full(len(labels), 2)
    return LabelRows(file, "list", True, frames, frames + 1, names.tolist(), codes, lines)


def has_prediction_column(file: Path, video: str) -> bool:
    try:
        return any(name.startswith(PREDICTED) for name in read_label_file(file, video))
    except UserError:
        return False


def read_prediction(source: Source, track: str, file: Path, video: str) -> LabelRows:
    """Beside a column that could be the predictions, one named as the truth is may be just that."""
    if is_mstcn_result(file):
        return _read_mstcn_result(file)
    tracks = read_label_file(file, video)
    others = [name for name in tracks if name.removeprefix(PREDICTED) not in source.classes]
    marked = [name for name in others if name.startswith(PREDICTED)]
    for name in (PREDICTED + track, PREDICTED + DEFAULT_TRACK, *marked * (len(marked) == 1)):
        if name in tracks:
            return tracks[name]
    classes = source.track_classes(track)
    known = {*map(label_key, classes), *(str(n + source.first_class) for n in range(len(classes)))}
    for name in others if track in tracks else ():
        rows = tracks[name]
        if np.array([label_key(cell) in known for cell in rows.names])[rows.codes].mean() > 0.5:
            raise rows.fault(
                0, f'is {track} or {name} the prediction? Call that column "prediction".'
            )
    return read_track(file, track, video=video)


def with_gaps_marked(rows: LabelRows) -> LabelRows:
    """The CSV of `mmsurg predict` has no row for a second without a frame."""
    seconds = np.arange(rows.starts[-1] + 1)
    if len(seconds) == len(rows.starts):
        return rows
    places = np.searchsorted(rows.starts, seconds)
    codes = np.where(rows.starts[places] == seconds, rows.codes[places], len(rows.names))
    names, lines = [*rows.names, NO_FRAME], rows.lines[places]
    return replace(rows, starts=seconds, ends=seconds + 1, names=names, codes=codes, lines=lines)
