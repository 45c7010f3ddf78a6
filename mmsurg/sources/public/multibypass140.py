"""MultiBypass140: `labels/bern/labels_by70/BBP01.mp4.json` and `BernBypass70/videos/`."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mmsurg.errors import UserError
from mmsurg.files import read_json
from mmsurg.media.frames import LONGEST_SURGERY_SECONDS
from mmsurg.sources.layout import child, find_folder, find_video, phantom_series, visible
from mmsurg.sources.public.multibypass140_classes import FOLD_0, PHASES, STEPS
from mmsurg.sources.public.phase_text import numbered_split
from mmsurg.sources.public.plain_pickle import read_plain_pickle
from mmsurg.sources.public.unpacked import first_existing, unpacked_folders
from mmsurg.sources.source import Source, Split
from mmsurg.sources.surgery import Surgery

CENTRES = {"bern": ("BBP", "BernBypass70"), "strasbourg": ("SBP", "StrasBypass70")}
# "Out of body" and "severe index" lie over the real phases.
OVERLAYS = (12, 13)
# The share by which labels and video may differ. Some of Bern's videos end early, and some of
# Strasbourg's were renamed, so that only their length shows whether the labels are theirs.
_LENGTH_SLACK = {"bern": 0.2, "strasbourg": 0.03}
_PICKLES = {"train": "1fps_100_{}.pickle", "val": "1fps_{}.pickle", "test": "1fps_{}.pickle"}
_ID = re.compile(r"([bs]bp)[ _-]?(\d+)(\.mp4)?", re.IGNORECASE)
_FOLD = re.compile(r"(?:(bern|strasbourg)_)?fold(\d)")


def _fold_0(centre: str) -> Split:
    held_out = FOLD_0[centre]
    train = sorted({*range(1, 71)} - {*held_out["val"], *held_out["test"]})
    return numbered_split(CENTRES[centre][0] + "{:02d}", train=train, **held_out)


def _pooled(bern: Split, strasbourg: Split) -> Split:
    """The centres take turns, so that any first few videos have both."""
    pairs = {subset: zip_longest(bern[subset], strasbourg[subset]) for subset in bern}
    return {subset: [v for pair in own for v in pair if v] for subset, own in pairs.items()}


class MultiBypass140(Source):
    name = "multibypass140"
    counts_frames = False
    splits: ClassVar[dict[str, Split]] = {
        "fold0": _pooled(*map(_fold_0, CENTRES)),
        **{f"{centre}_fold0": _fold_0(centre) for centre in CENTRES},
    }

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        return {"phase": PHASES, "step": STEPS}

    def normalise_id(self, text: str) -> str:
        match = _ID.fullmatch(text.strip())
        return f"{match[1].upper()}{int(match[2]):02d}" if match else text

    def find_label_files(self) -> dict[str, Path]:
        labels, files = find_folder(self.root, "labels"), dict[str, Path]()
        for file in (f for c in CENTRES for f in visible(child(labels, f"{c}/labels_by70"))):
            is_label = file.suffix.lower() == ".json" and _ID.fullmatch(file.stem)
            if is_label and (other := files.setdefault(self.normalise_id(file.stem), file)) != file:
                raise UserError(f"{other} and {file} label the same video. Remove one.")
        if not files:
            raise UserError(
                f"{labels}: no label files such as bern/labels_by70/BBP01.mp4.json. Put the "
                f"makers' labels/ in {self.root}, beside BernBypass70/ and StrasBypass70/."
            )
        return dict(sorted(files.items()))

    def named_split(self, name: str, seed: int) -> Split | None:
        match = _FOLD.fullmatch(name)
        if name in self.splits or match is None:
            return self.splits.get(name)
        if match[1]:
            return self._pickled_fold(match[1], match[2])
        return _pooled(*(self._pickled_fold(centre, match[2]) for centre in CENTRES))

    def _pickled_fold(self, centre: str, fold: str) -> Split:
        folder = child(find_folder(self.root, "labels"), f"{centre}/labels_by70_splits/labels")
        split = {}
        for subset, name in _PICKLES.items():
            videos = read_plain_pickle(file := child(folder, f"{subset}/{name.format(fold)}"))
            if not isinstance(videos, dict) or not all(isinstance(key, str) for key in videos):
                raise UserError(f"{file}: expected a dict by video id. Restore the file.")
            split[subset] = list(videos)
        return split

    def read(self, video_id: str, videos: Path | None = None) -> Surgery:
        file, centre = self.label_files[video_id], "bern" if video_id[0] == "B" else "strasbourg"
        base, document = file.parents[3], read_json(file)
        spans = {track: _spans(file, document, track, len(c)) for track, c in self.classes.items()}
        length = max((end for track in spans.values() for _, end, _ in track), default=0)
        if not length:
            raise UserError(f"{file}: the file has no phases or steps. Restore it.")
        labels = {track: np.full(length, -1) for track in spans}
        for track, own in spans.items():
            for start, end, label in own:
                labels[track][start:end] = label
        frames, folders = (
            unpacked_folders(self.root, base, f"{CENTRES[centre][1]}/{name}", name)
            for name in ("frames", "videos")
        )
        if videos:
            folders = unpacked_folders(videos, videos, ".", f"{CENTRES[centre][1]}/videos")
        return Surgery(
            id=video_id,
            labels=labels,
            label_file=file,
            identity=self.identity(phantom_series(base), video_id),
            images=first_existing(frames, video_id),
            video=self._video(folders, video_id),
            first_image=1,
            length_slack=round(_LENGTH_SLACK[centre] * length),
        )

    def _video(self, folders: list[Path], video_id: str) -> Path:
        """The makers have replaced some videos, so two downloads may differ under one name."""
        places = [
            find_video([folder], video_id, lambda video: self.normalise_id(video.stem))
            for folder in folders
        ]
        first, *others = [video for video in places if video.exists()] or places[:1]
        for other in others:
            if other.name == first.name and other.stat().st_size != first.stat().st_size:
                raise UserError(
                    f"{first} and {other} differ. Remove the one from the older download."
                )
        return first


def _spans(file: Path, document: Any, track: str, count: int) -> list[tuple[int, int, int]]:
    """The first second, the end and the class of each segment."""
    segments = document.get(f"{track}s") if isinstance(document, dict) else None
    if not isinstance(segments, list):
        raise UserError(f'{file}: no list of "{track}s". Use MultiBypass140\'s own label files.')
    spans = []
    for number, segment in enumerate(segments, 1):
        try:
            start, end = (int(segment[key] // 1000) for key in ("start", "end"))
            label = segment["label_id"]
        except KeyError, TypeError, ValueError, OverflowError:
            start = end = label = -1
        if track == "phase" and label in OVERLAYS:
            continue
        if not 0 <= start <= end <= LONGEST_SURGERY_SECONDS or label not in range(count):
            raise UserError(
                f"{file}, {track} {number}: expected a start and a later end in milliseconds, and "
                f"a label_id from 0 to {count - 1}. Restore the file."
            )
        spans.append((start, end, label))
    return spans
