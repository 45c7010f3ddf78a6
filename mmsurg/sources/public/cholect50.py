"""CholecT50: `labels/VID01.json`, `videos/VID01/000000.png`, and Cholec80's videos if present."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.errors import UserError
from mmsurg.files import read_json
from mmsurg.media.frames import LONGEST_SURGERY_SECONDS
from mmsurg.sources.layout import camma_identity, child, find_folder, phantom_series, visible
from mmsurg.sources.public.cholect50_classes import CLASSES, TRIPLET_PARTS
from mmsurg.sources.public.unpacked import first_existing, unpacked_folders
from mmsurg.sources.source import Source
from mmsurg.sources.surgery import Surgery

ROW_LENGTH = 15
COLUMNS = {"triplet": 0, "instrument": 1, "verb": 7, "target": 8, "phase": 14}
_ID = re.compile(r"(?:vid(?:eo)?[ _-]?)?(\d+)", re.IGNORECASE)
_FOLDS = (
    (79, 2, 51, 6, 25, 14, 66, 23, 50, 111),
    (80, 32, 5, 15, 40, 47, 26, 48, 70, 96),
    (31, 57, 36, 18, 52, 68, 10, 8, 73, 103),
    (42, 29, 60, 27, 65, 75, 22, 49, 12, 110),
    (78, 43, 62, 35, 74, 1, 56, 4, 13, 92),
)


def _split(val: Iterable[int], test: Iterable[int]) -> dict[str, list[str]]:
    train = {number for fold in _FOLDS for number in fold} - {*val, *test}
    subsets = {"train": train, "val": val, "test": test}
    return {name: [f"VID{n:02d}" for n in sorted(numbers)] for name, numbers in subsets.items()}


_SPLITS = {
    "rdv": _split(val=(8, 12, 29, 50, 78), test=(6, 10, 14, 32, 42, 51, 73, 74, 80, 111)),
    # The makers' folds name no validation videos, so half of the next fold serves.
    **{f"fold{k + 1}": _split(val=_FOLDS[(k + 1) % 5][:5], test=_FOLDS[k]) for k in range(5)},
}


class CholecT50(Source):
    name = "cholect50"
    splits = _SPLITS

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        return CLASSES

    def normalise_id(self, text: str) -> str:
        match = _ID.fullmatch(text.strip())
        return f"VID{int(match[1]):02d}" if match else text

    def identity(self, series: str | None, video_id: str) -> str:
        return camma_identity(series, int(video_id.removeprefix("VID")))

    def find_label_files(self) -> dict[str, Path]:
        folder = find_folder(self.root, "labels")
        folder = folder if folder.is_dir() else self.root
        files: dict[int, Path] = {}
        for file in visible(folder):
            match = _ID.fullmatch(file.stem) if file.suffix.lower() == ".json" else None
            if match and (other := files.setdefault(int(match[1]), file)) != file:
                raise UserError(f"{other} and {file} label the same video. Remove one.")
        if not files:
            raise UserError(
                f"{folder}: no label files such as VID01.json. Unpack CholecT50 so that "
                f"{self.root} holds labels/ and videos/."
            )
        return {f"VID{number:02d}": files[number] for number in sorted(files)}

    def read(self, video_id: str, videos: Path | None = None) -> Surgery:
        number, label_file = int(video_id.removeprefix("VID")), self.label_files[video_id]
        root = label_file.parent.parent
        document = read_json(label_file)
        return Surgery(
            id=video_id,
            labels=_read_tracks(label_file, document),
            label_file=label_file,
            identity=self.identity(document.get("phantom"), video_id),
            images=first_existing(unpacked_folders(self.root, root, "videos"), video_id),
            video=child(videos or _cholec80_videos(root), f"video{number:02d}.mp4"),
        )


def _cholec80_videos(root: Path) -> Path:
    """Cholec80's video folder, inside this dataset's folder or beside it, but no phantom's."""
    root = root.absolute()
    # The last place is beside a dataset that has a wrapper folder.
    places = [root, root.parent, *([root.parent.parent] if _is_wrapper(root) else [])]
    folders = (place / name for place in places for name in ("cholec80", "Cholec80"))
    found = (folder for folder in folders if folder.is_dir() and not phantom_series(folder))
    return find_folder(next(found, root / "cholec80"), "videos")


def _is_wrapper(folder: Path) -> bool:
    return folder.parent.name.lower() == CholecT50.name


def _read_tracks(file: Path, document: Any) -> dict[str, np.ndarray]:
    annotations = document.get("annotations") if isinstance(document, dict) else None
    if not isinstance(annotations, dict) or not annotations:
        raise UserError(
            f'{file}: no "annotations" that map frame numbers to rows. Use CholecT50\'s own '
            "JSON label files."
        )
    _require_known_categories(file, document.get("categories"))
    labelled, row_seconds, rows = [], [], []
    for key, frame_rows in annotations.items():
        if not key.strip().isdecimal() or int(key) > LONGEST_SURGERY_SECONDS:
            raise UserError(f'{file}, frame "{key}": a key must be a 1 fps frame number. Mend it.')
        if not isinstance(frame_rows, list) or not all(map(_is_row, frame_rows)):
            raise UserError(
                f'{file}, frame "{key}": expected a list of rows of {ROW_LENGTH} numbers. '
                "Restore the frame from the original file."
            )
        labelled.append(int(key))
        row_seconds += [int(key)] * len(frame_rows)
        rows += frame_rows
    seconds = np.array(row_seconds, dtype=int)
    ids = _class_ids(file, np.array(rows, dtype=float).reshape(-1, ROW_LENGTH), seconds)

    tracks = {}
    for name, column in ids.items():
        # -1 means absent. Used as an index, it would set the last class.
        at, classes = seconds[column >= 0], column[column >= 0]
        if name == "phase":
            track = np.full(max(labelled) + 1, -1)
            track[at] = classes
        else:
            track = np.full((max(labelled) + 1, len(CLASSES[name])), -1, np.int8)
            track[labelled] = 0
            track[at, classes] = 1
        tracks[name] = track
    return tracks


def _is_row(row: Any) -> bool:
    return isinstance(row, list) and len(row) == ROW_LENGTH and {*map(type, row)} <= {int, float}


def _class_ids(file: Path, rows: np.ndarray, seconds: np.ndarray) -> dict[str, np.ndarray]:
    ids = {}
    for name, column in COLUMNS.items():
        count = len(CLASSES[name])
        if (wrong := np.flatnonzero(~np.isin(rows[:, column], np.arange(-1, count)))).size:
            raise UserError(
                f'{file}, frame "{seconds[wrong[0]]}": {name} id {rows[wrong[0], column]:g} is out '
                f"of range. Use 0 to {count - 1}, or -1 for none."
            )
        ids[name] = rows[:, column].astype(int)
    # A row may give the triplet and leave its parts blank.
    parts = np.array([*TRIPLET_PARTS, (-1, -1, -1)])[ids["triplet"]]
    for name, implied in zip(("instrument", "verb", "target"), parts.T, strict=True):
        ids[name] = np.where(ids[name] < 0, implied, ids[name])
    return ids


def _require_known_categories(file: Path, categories: Any) -> None:
    """Refuse a file that numbers the known classes in another order."""
    for track, names in CLASSES.items():
        listed = categories.get(track) if isinstance(categories, dict) else None
        for key, name in listed.items() if isinstance(listed, dict) else ():
            if name in names and key.isdecimal() and names.index(name) != int(key):
                raise UserError(
                    f"{file}: {track} {name!r} has id {key}, where CholecT50 has "
                    f"{names.index(name)}. Use the makers' numbering."
                )
