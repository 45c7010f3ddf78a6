"""Which file, and which of its columns, holds each video's predictions."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.sources import Source
from mmsurg.sources.formats.label_files import read_label_file, read_sheet, read_track
from mmsurg.sources.formats.label_rows import LabelRows, label_key
from mmsurg.sources.formats.label_tracks import DEFAULT_TRACK, PREDICTED
from mmsurg.sources.formats.tables import table_files

_SUFFIX = re.compile(r"[ _.-](annotations?|phases?|pred(ictions?|icted)?|results?|steps?)$", re.I)


def find_predictions(
    source: Source, ids: Sequence[str], folder: Path
) -> tuple[dict[str, tuple[Path, str]], list[str]]:
    """Each video's file with the video's name in it, and notes. `folder` may be one file."""
    stems = Counter(file.stem.lower() for file in source.label_files.values())
    by_name = {
        file.stem.lower(): video_id
        for video_id, file in source.label_files.items()
        if stems[file.stem.lower()] == 1
    }
    found: dict[str, list[tuple[Path, str]]] = {}
    unknown = []
    for file in [folder] if folder.is_file() else table_files(folder):
        names = [file.stem]
        while (shorter := _SUFFIX.sub("", names[-1])) != names[-1]:
            names.append(shorter)
        known = [*map(source.normalise_id, names), *(by_name.get(name.lower()) for name in names)]
        video_id = next((name for name in known if name in source.label_files), None)
        inside = {video_id: video_id} if video_id else _videos_inside(source, file, file == folder)
        for video_id, name in inside.items():
            found.setdefault(video_id, []).append((file, name))
        if not inside:
            unknown.append(file.name)

    if missing := [video_id for video_id in ids if video_id not in found]:
        named = f" These files are named after no video: {listing(unknown, 4)}." if unknown else ""
        raise UserError(
            f"{folder}: no predictions for {listing(missing)}. Add them or, to score some videos "
            f"only, give --subset test (and --split).{named}"
        )
    files = {}
    for video_id in ids:
        # The folder of predictions may hold the labels too.
        own = [f for f in found[video_id] if not f[0].samefile(source.label_files[video_id])]
        if len(own) > 1:
            raise UserError(f"{listing(file for file, _ in own)} are all for {video_id}. Keep one.")
        files[video_id] = (own or found[video_id])[0]
    return files, [f"No labels for {listing(unknown)}, so they are not scored."] * bool(unknown)


def _videos_inside(source: Source, file: Path, must_read: bool) -> dict[str, str]:
    """The labelled videos that a sheet for several names, with its spelling of each."""
    try:
        names = {source.normalise_id(name): name for name in read_sheet(file).videos}
    except UserError:
        if must_read:
            raise
        return {}
    return {video_id: name for video_id, name in names.items() if video_id in source.label_files}


def read_prediction(source: Source, track: str, file: Path, video: str) -> LabelRows:
    """Beside a column that could be the predictions, one named as the truth is may be just that."""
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
