"""A user's own videos and labels. docs/custom.md gives the layout."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import ClassVar

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.files import digest_of, sampled_digest
from mmsurg.media import Frames, has_images, open_frames, video_files
from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.sources.alignment import first_frame, labels_per_second
from mmsurg.sources.custom.classes import TrackRows, class_list, classes_of, first_column
from mmsurg.sources.custom.split import fold_split, saved_order
from mmsurg.sources.formats.label_files import (
    read_label_file,
    read_sheet,
    read_track,
    video_key,
    video_name,
)
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.formats.label_tracks import DEFAULT_TRACK
from mmsurg.sources.formats.patient_tables import patients_by_video
from mmsurg.sources.formats.presence import presence_columns, presence_track
from mmsurg.sources.formats.tables import Table, table_files
from mmsurg.sources.layout import child, find_folder, find_video, visible
from mmsurg.sources.source import Source, Split
from mmsurg.sources.surgery import Surgery

_FOLD = re.compile(r"fold([1-9]\d*)(?:of(\d+))?")
_SPLIT = re.compile(r"(.*[ _-])?splits?([ _-].*)?", re.IGNORECASE)
_NOT_LABELS = re.compile(rf"patients|classes|readme|{_SPLIT.pattern}", re.IGNORECASE)


def _label_files(place: Path) -> list[Path]:
    if place.is_file():
        return [place]
    return [file for file in table_files(place) if not _NOT_LABELS.fullmatch(file.stem)]


def _spelling(key: str, keys: Collection[str]) -> str:
    """How `keys` spell `key`. Excel and --cfg-options turn 01 into 1."""
    if key in keys or not key.isdecimal():
        return key
    same = [other for other in keys if other.isdecimal() and int(other) == int(key)]
    return same[0] if len(same) == 1 else key


def _videos_in(file: Path) -> list[str]:
    try:
        return [name or file.stem for name in read_sheet(file).videos]
    except UserError:
        # Reading that video's labels will say what is wrong, among the faults of the others.
        return [file.stem]


class Custom(Source):
    name = "custom"
    counts_frames = False
    splits: ClassVar[dict[str, Split]] = {"saved": {}, "fold1 to fold5": {}, "fold2of10": {}}

    def __init__(self, root: Path) -> None:
        """`root` may be one label file, which is then the only one to be read."""
        self._sheet = root if root.is_file() else None
        super().__init__(root.parent if self._sheet else root)

    @cached_property
    def label_folder(self) -> Path:
        folder = find_folder(self.root, "labels")
        return folder if folder.is_dir() else self.root

    @cached_property
    def base(self) -> Path:
        """The folder that holds labels/, even if the root is labels/ itself."""
        is_labels = self.label_folder.absolute().name.lower() == "labels"
        return self.label_folder.absolute().parent if is_labels else self.root

    @cached_property
    def _files(self) -> dict[str, dict[str | None, Path]]:
        """For each id: its file in labels/ under None, and those in labels/TRACK/ by track."""
        folders: dict[str | None, Path] = {None: self._sheet or self.label_folder}
        if self.base != self.label_folder and not self._sheet:
            folders |= {f.name.lower(): f for f in visible(self.label_folder) if f.is_dir()}
        ids: dict[str, str] = {}
        files: dict[str, dict[str | None, Path]] = {}
        for track, folder in folders.items():
            for file, name in ((f, name) for f in _label_files(folder) for name in _videos_in(f)):
                own = files.setdefault(ids.setdefault(video_key(name), video_name(name)), {})
                if (other := own.setdefault(track, file)) != file:
                    raise UserError(f"{other} and {file} label the same video, {name}. Remove one.")
        if not files:
            raise UserError(
                f"{self.root}: no label files (.csv, .tsv, .txt or .xlsx). Put a sheet such as "
                "labels.xlsx there, with the columns video,start,end,label, or a file such as "
                "labels/case01.csv for each video."
            )
        return dict(sorted(files.items(), key=lambda item: (len(item[0]), item[0])))

    @cached_property
    def _ids(self) -> dict[str, str]:
        return {video_key(video_id): video_id for video_id in self._files}

    @cached_property
    def classes(self) -> Mapping[str, list[str]]:
        tracks: dict[str, list[TrackRows]] = {}
        for video_id in self._files:
            for track, rows in self._tracks(video_id).items():
                tracks.setdefault(track, []).append(rows)
        return {track: classes_of(self.base, track, files) for track, files in tracks.items()}

    @cached_property
    def _patients(self) -> dict[str, str]:
        noted: dict[str, str | None] = dict.fromkeys(self._files)
        tables: dict[Path, list[Table]] = {}
        for video_id, file in self.label_files.items():
            with suppress(UserError):
                sheet = read_sheet(file)
                by_key = {video_key(name): who for name, who in sheet.patients.items()}
                noted[video_id] = by_key.get(video_key(video_id)) or by_key.get("")
                tables[file] = sheet.patient_tables
        return patients_by_video(self.base, [*chain(*tables.values())], noted, self.normalise_id)

    def normalise_id(self, text: str) -> str:
        return self._ids.get(_spelling(video_key(text), self._ids), text)

    def find_label_files(self) -> dict[str, Path]:
        return {video_id: next(iter(files.values())) for video_id, files in self._files.items()}

    def patient_of(self, video_id: str) -> str:
        return self._patients.get(video_id, video_id)

    def named_split(self, name: str, seed: int) -> Split | None:
        match = _FOLD.fullmatch("fold1" if name == "saved" else name)
        if match is None:
            return None
        order = saved_order(self.base, self._patients, seed)
        return fold_split(order, int(match[1]), int(match[2] or 5))

    def first_frame_of(self, rows: LabelRows) -> int:
        return first_frame(rows)

    def lists_classes(self, track: str) -> bool:
        return class_list(self.base, track).is_file()

    def label_rows(self, video_id: str, track: str) -> LabelRows:
        tracks = self._tracks(video_id)
        if track not in tracks:
            raise UserError(f"{self.label_files[video_id]}: {video_id} has no {track} labels.")
        rows = tracks[track]
        return rows if isinstance(rows, LabelRows) else super().label_rows(video_id, track)

    def frame_rate(self, video_id: str) -> float:
        pictures = self.recording(video_id)
        return pictures.rate if pictures else 1

    def recording(self, video_id: str) -> Frames | None:
        return self._open(self._video(video_id, None), self._images(video_id))

    def read(self, video_id: str, videos: Path | None = None) -> Surgery:
        video, images = self._video(video_id, videos), self._images(video_id)
        files, pictures = self._tracks(video_id), self._open(video, images)
        per_second, found = partial(labels_per_second, pictures=pictures), {}
        for track, rows in files.items():
            if isinstance(rows, LabelRows):
                found[track] = per_second(rows, rows.class_ids(self.classes[track]))
            else:
                found[track] = presence_track(rows, self.classes[track], per_second)
        longest = max(found, key=lambda track: len(found[track]))
        labels = {track: self._unlabelled(track, len(found[longest])) for track in self.classes}
        for track, values in found.items():
            labels[track][: len(values)] = values
        last = first_column(files[longest])
        # By its contents, it is known under another name, and two hospitals' case01 stay apart.
        content = (
            sampled_digest(pictures.files())
            if pictures
            else digest_of([video_id, found[longest].tolist()])
        )
        return Surgery(
            id=video_id,
            labels=labels,
            label_file=last.file,
            identity=f"custom/{content}",
            is_known_by_contents=True,
            images=images,
            video=video,
            first_image=None,
            last_line=int(last.lines[-1]),
            may_end_early=last.form == "spans",
        )

    def notes(self) -> list[str]:
        notes = [f"The {track} classes: {listing(c, 60)}." for track, c in self.classes.items()]
        entries = visible(child(self.base, "videos"))
        videos = [e.name for e in entries if e.is_dir() or e.suffix.lower() in VIDEO_SUFFIXES]
        if unused := [name for name in videos if self.normalise_id(name) not in self._files]:
            notes.append(
                f"No labels name {listing(unused)}, so they are not used. Parts of one operation "
                "go in a folder that is named after it."
            )
        if all(video_id == patient for video_id, patient in self._patients.items()):
            notes.append(
                "With no patients.csv or patient column, each video counts as a patient of its own."
            )
        return notes + [
            f"{file.name} is used only with data.split={file.name} (here, --split {file.name})."
            for file in table_files(self.base)
            if _SPLIT.fullmatch(file.stem)
        ]

    def _tracks(self, video_id: str) -> dict[str, TrackRows]:
        files, tracks = self._files[video_id], dict[str, TrackRows]()
        tracks |= read_label_file(files[None], video_id) if None in files else {}
        for track, file in files.items():
            if track in tracks:
                raise UserError(f"{files[None]} and {file} both give the {track}. Keep one.")
            if track is not None:
                columns = presence_columns(read_label_file(file, video_id))
                tracks[track] = columns or read_track(file, track, DEFAULT_TRACK, video=video_id)
        return tracks

    @cached_property
    def _multi_label(self) -> set[str]:
        every = (item for video_id in self._files for item in self._tracks(video_id).items())
        return {track for track, rows in every if not isinstance(rows, LabelRows)}

    def _unlabelled(self, track: str, seconds: int) -> np.ndarray:
        is_multi = track in self._multi_label
        return np.full((seconds, len(self.classes[track])) if is_multi else seconds, -1)

    def _video(self, video_id: str, videos: Path | None) -> Path:
        folder = videos or child(self.base, "videos")
        folder = self.base if not folder.is_dir() and video_files(self.base) else folder
        name = self._name_in(folder, video_id)
        if video_files(parts := child(folder, name)) and not has_images(parts):
            return parts
        return find_video(
            [folder], name, lambda file: name * (video_key(file.name) == video_key(name))
        )

    def _images(self, video_id: str) -> Path:
        folders = (child(self.base, name) for name in ("frames", "videos"))
        places = [child(folder, self._name_in(folder, video_id)) for folder in folders]
        return next((place for place in places if has_images(place)), places[0])

    def _name_in(self, folder: Path, video_id: str) -> str:
        if not video_id.isdecimal():
            return video_id
        name = _spelling(video_id, {video_key(entry.name) for entry in visible(folder)})
        return video_id if name in self._files else name

    @staticmethod
    def _open(video: Path, images: Path) -> Frames | None:
        path = video if video.exists() else images
        return open_frames(path, first_number=None) if path.exists() else None
