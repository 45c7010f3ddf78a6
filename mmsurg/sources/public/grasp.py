"""GraSP: `annotations/grasp_long-term_train.json` and `frames/CASE001/00001.jpg`."""

import re
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.files import cached_while_unchanged, read_json
from mmsurg.media.frames import LONGEST_SURGERY_SECONDS
from mmsurg.sources.layout import child, find_folder, phantom_series
from mmsurg.sources.public.phase_text import numbered_split
from mmsurg.sources.public.unpacked import first_existing, unpacked_folders
from mmsurg.sources.source import Source, Split
from mmsurg.sources.surgery import Surgery

TRACKS = {"phase": "phases", "step": "steps"}
# The folds repeat the training file.
_PARTS = ("train", "test", "fold1", "fold2")
_DIGITS_AT_30_FPS = 9
# In the 30 fps release, the names count the frames of the original video, at one of these rates.
_NUMBERS_A_SECOND = (30, 45)


class _Case(NamedTuple):
    # A row for each annotation: the image's number, the phase and the step.
    rows: np.ndarray
    digits: int


class GraSP(Source):
    name = "grasp"
    counts_frames = False
    splits: ClassVar[dict[str, Split]] = {
        "sfpbench": numbered_split(
            "CASE{:03d}", train=(1, 2, 3, 4, 14, 15, 21), val=(7,), test=(41, 47, 50, 51, 53)
        )
    }

    @cached_property
    def classes(self) -> dict[str, list[str]]:
        first, *others = dict.fromkeys(self.label_files.values())
        for file in others:
            if _read(file)[0] != _read(first)[0]:
                raise UserError(f"{first} and {file} list other classes. Use files of one release.")
        return _read(first)[0]

    def normalise_id(self, text: str) -> str:
        return _case_id(text)

    def find_label_files(self) -> dict[str, Path]:
        folder = find_folder(self.root, "annotations")
        files = [child(folder, f"grasp_long-term_{part}.json") for part in _PARTS]
        files = [file for file in (files[:2] if files[0].is_file() else files) if file.is_file()]
        if not files:
            raise UserError(
                f"{folder}: no grasp_long-term_train.json. Unpack GraSP's 1 fps release so that "
                f"{self.root} holds annotations/ and frames/."
            )
        return dict(sorted({case: file for file in files[::-1] for case in _read(file)[1]}.items()))

    def read(self, video_id: str, videos: Path | None = None) -> Surgery:
        file = self.label_files[video_id]
        case, base = _read(file)[1][video_id], file.parent.parent
        first, step = _numbering(file, video_id, case)
        return Surgery(
            id=video_id,
            labels=_tracks(file, video_id, case.rows, first, step, self.classes),
            label_file=file,
            identity=self.identity(phantom_series(base), video_id),
            images=first_existing(unpacked_folders(self.root, base, "frames"), video_id),
            first_image=first,
            image_step=step,
        )


def _case_id(text: str) -> str:
    match = re.fullmatch(r"(?:case[ _-]?)?(\d+)", text.strip(), re.IGNORECASE)
    return f"CASE{int(match[1]):03d}" if match else text


@cached_while_unchanged
def _read(file: Path) -> tuple[dict[str, list[str]], dict[str, _Case]]:
    document = read_json(file)
    try:
        classes = {track: _names(file, document, key) for track, key in TRACKS.items()}
        images = {image["id"]: image["file_name"] for image in document["images"]}
        rows: dict[str, list[tuple[int, ...]]] = {}
        digits: dict[str, int] = {}
        for entry in document["annotations"]:
            # By id: the two lists are not in the same order.
            folder, _, name = images[entry["image_id"]].replace("\\", "/").rpartition("/")
            number = name.partition(".")[0]
            rows.setdefault(folder, []).append((int(number), entry["phases"], entry["steps"]))
            digits[folder] = len(number)
        cases = {
            _case_id(PurePosixPath(folder).name): _Case(
                np.unique(np.array(own, int), axis=0), digits[folder]
            )
            for folder, own in rows.items()
        }
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        if isinstance(error, UserError):
            raise
        raise UserError(
            f"{file}: not one of GraSP's long-term label files, or an annotation has no image "
            f"({type(error).__name__}: {error}). Restore the file."
        ) from error
    return classes, cases


def _names(file: Path, document: Any, key: str) -> list[str]:
    names = {entry["id"]: str(entry["name"]) for entry in document[f"{key}_categories"]}
    if sorted(names) != list(range(len(names))):
        raise UserError(f"{file}: {key}_categories must be numbered 0, 1, 2... Restore the file.")
    return [names[index] for index in range(len(names))]


def _numbering(file: Path, video_id: str, case: _Case) -> tuple[int, int]:
    """The number of second 0's image, and by how much it grows in a second."""
    numbers = np.unique(case.rows[:, 0])
    if case.digits < _DIGITS_AT_30_FPS:
        # Some cases start at 0 and some at 1.
        return min(int(numbers[0]), 1), 1
    # Both releases have one label a second, so the labelled images show the rate.
    step = int(np.gcd.reduce(np.diff(numbers)))
    if step not in _NUMBERS_A_SECOND:
        gaps = listing(np.unique(np.diff(numbers)), 5)
        raise UserError(
            f"{file}: the labelled images of {video_id} are numbered {gaps} apart, not 30 or 45 "
            "throughout, so their times are unknown. Use GraSP's 1 fps release, whose images are "
            "named like 00001.jpg."
        )
    return int(numbers[0] % step), step


def _tracks(
    file: Path, case: str, rows: np.ndarray, first: int, step: int, classes: dict[str, list[str]]
) -> dict[str, np.ndarray]:
    seconds = (rows[:, 0] - first) // step
    if seconds[-1] > LONGEST_SURGERY_SECONDS or seconds[0] < 0:
        raise UserError(f"{file}: {case} has an image numbered {rows[-1, 0]}. Restore the file.")
    if (twice := rows[1:, 0][np.diff(seconds) == 0]).size:
        raise UserError(f"{file}: image {twice[0]} of {case} has two labels. Restore the file.")
    labels = {}
    for ids, (track, names) in zip(rows.T[1:], classes.items(), strict=True):
        if (wrong := np.flatnonzero((ids < -1) | (ids >= len(names)))).size:
            raise UserError(
                f"{file}: image {rows[wrong[0], 0]} of {case} has the unknown {track} "
                f"{ids[wrong[0]]}. Use 0 to {len(names) - 1}."
            )
        labels[track] = np.full(seconds[-1] + 1, -1)
        labels[track][seconds] = ids
    return labels
