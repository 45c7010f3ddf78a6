"""CholecTrack20: `Training/VID02/VID02.json`, with `Frames/000001.png` or an mp4 beside it."""

import re
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.files import read_json
from mmsurg.media import ImageFolder
from mmsurg.media.frames import LONGEST_SURGERY_SECONDS
from mmsurg.sources.layout import (
    camma_identity,
    child,
    find_folder,
    find_video,
    phantom_series,
    visible,
)
from mmsurg.sources.public.cholect50_classes import PHASES
from mmsurg.sources.public.phase_text import numbered_split
from mmsurg.sources.source import Source, Split
from mmsurg.sources.surgery import Surgery

EVENTS = ("bleeding", "smoke", "occluded", "blurred", "reflection", "stainedlens")
FOLDERS = ("Training", "Validation", "Testing")
FPS = 25
_ID = re.compile(r"(?:vid(?:eo)?[ _-]?)?(\d+)", re.IGNORECASE)
# With fewer keys that have images, the labels are taken to be another video's.
_LEAST_MATCH = 0.9
# The download gives these two labels that do not fit their images.
_MISLABELLED = ("VID30", "VID31")
_TRAIN, _VAL = (1, 2, 4, 13, 17, 23, 25, 37, 92, 96, 103, 110), (11, 12)


class CholecTrack20(Source):
    name = "cholectrack20"
    first_frame = 1
    splits: ClassVar[dict[str, Split]] = {
        "sfpbench": numbered_split("VID{:02d}", train=_TRAIN, val=_VAL, test=(6, 7, 39, 111)),
        # The authors' lists. `read` masks VID30 and VID31, so they add no sample.
        "published": numbered_split(
            "VID{:02d}", train=(*_TRAIN, 31), val=(*_VAL, 30), test=(6, 7, 39, 111)
        ),
        "official": numbered_split(
            "VID{:02d}",
            train=(2, 4, 11, 13, 17, 23, 31, 37, 96, 103),
            val=(30, 110),
            test=(1, 6, 7, 12, 25, 39, 92, 111),
        ),
    }

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        """`event` has a flag if any tool's record has; `event_first` if the first record has."""
        return {"phase": PHASES, "event": EVENTS, "event_first": EVENTS}

    def normalise_id(self, text: str) -> str:
        match = _ID.fullmatch(text.strip())
        return f"VID{int(match[1]):02d}" if match else text

    def frame_rate(self, video_id: str) -> float:
        return FPS

    def identity(self, series: str | None, video_id: str) -> str:
        return camma_identity(series, int(video_id.removeprefix("VID")))

    def find_label_files(self) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for folder in (f for name in FOLDERS for f in visible(find_folder(self.root, name))):
            video_id = self.normalise_id(folder.name)
            for file in visible(folder):
                is_label = file.suffix.lower() == ".json" and _ID.fullmatch(file.stem)
                if is_label and (other := files.setdefault(video_id, file)) != file:
                    raise UserError(f"{other} and {file} label the same video. Remove one.")
        if not files:
            raise UserError(
                f"{self.root}: no label files. Unpack CholecTrack20 there, so that it holds "
                "Training/VID02/VID02.json."
            )
        return dict(sorted(files.items(), key=lambda item: (len(item[0]), item[0])))

    def read(self, video_id: str, videos: Path | None = None) -> Surgery:
        file = self.label_files[video_id]
        frames, faults = _read_frames(file)
        labels, images = _tracks(file, frames), child(file.parent, "Frames")
        if self.normalise_id(file.stem) != video_id:
            mismatch = [f"{file} is named after another video"]
        elif video_id in _MISLABELLED and not images.is_dir():
            mismatch = [f"{file} is wrong in the makers' download, and has no images to check"]
        else:
            mismatch = _mismatch(file, images, np.array(list(frames)))
        if mismatch:
            faults = [f"{mismatch[0]}. None of {video_id}'s labels are used."]
            labels = {track: np.full_like(values, -1) for track, values in labels.items()}
        return Surgery(
            id=video_id,
            labels=labels,
            label_file=file,
            identity=self.identity(phantom_series(file.parents[2]), video_id),
            images=images,
            video=find_video(
                [videos or file.parent], video_id, lambda f: self.normalise_id(f.stem)
            ),
            first_image=1,
            image_step=FPS,
            may_end_early=True,
            faults=faults,
        )


def _read_frames(file: Path) -> tuple[dict[int, list[Any]], list[str]]:
    """The tool records of each second, and what was wrong with the keys."""
    document = read_json(file)
    annotations = document.get("annotations") if isinstance(document, dict) else None
    if not isinstance(annotations, dict):
        raise UserError(f'{file}: no "annotations" by frame. Use CholecTrack20\'s own files.')
    frames, between = {}, []
    for key, records in annotations.items():
        if not key.strip().isdecimal() or int(key) > FPS * LONGEST_SURGERY_SECONDS:
            raise UserError(f'{file}, frame "{key}": a key must be a frame number. Mend it.')
        if not isinstance(records, list) or not all(isinstance(r, dict) for r in records):
            raise UserError(f'{file}, frame "{key}": expected a list of tool records. Restore it.')
        if int(key) % FPS == 1:
            frames[int(key) // FPS] = records
        else:
            between.append(key)
    if not frames:
        raise UserError(f"{file}: no key is one of 1, 26, 51... Restore the file.")
    text = f"{file}: the keys {listing(between, 5)} are not 1, 26, 51..., and are not used."
    return frames, [text] if between else []


def _tracks(file: Path, frames: dict[int, list[Any]]) -> dict[str, np.ndarray]:
    length = max(frames) + 1
    phases, events = np.full(length, -1), np.full((2, length, len(EVENTS)), -1, np.int8)
    # A frame with no tools has no record, so nothing is known of its phase and flags.
    for second, records in ((second, records) for second, records in frames.items() if records):
        flags = [[record.get(event, 0) for event in EVENTS] for record in records]
        phase = records[0].get("phase", -1)
        if phase not in range(-1, len(PHASES)) or any(
            f not in (0, 1) for row in flags for f in row
        ):
            raise UserError(
                f'{file}, frame "{second * FPS + 1}": the phase must be 0 to {len(PHASES) - 1}, '
                "and each flag 0 or 1. Restore the file."
            )
        phases[second], events[:, second] = phase, (np.max(flags, 0), flags[0])
    return {"phase": phases, "event": events[0], "event_first": events[1]}


def _mismatch(file: Path, images: Path, seconds: np.ndarray) -> list[str]:
    if not images.is_dir():
        return []
    pictured = ImageFolder(images, first_number=1, step=FPS).seconds()
    matched = len(np.intersect1d(seconds, pictured))
    if matched >= _LEAST_MATCH * len(seconds) and abs(pictured[-1] - seconds.max()) <= 60:
        return []
    return [
        f"{file}: {matched} of its {len(seconds)} keys, which end at {seconds.max()} s, match the "
        f"{len(pictured)} images in {images}, which end at {pictured[-1]} s"
    ]
