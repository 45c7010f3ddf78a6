"""A user's own videos and labels. docs/custom.md gives the layout."""

import re
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from mmsurg.errors import UserError
from mmsurg.files import digest_of, sampled_digest
from mmsurg.media import Frames, open_frames
from mmsurg.sources.alignment import check_units, first_frame, labels_per_second
from mmsurg.sources.custom.folder import base_of, sort_files
from mmsurg.sources.custom.labels import Labels
from mmsurg.sources.custom.patients import patient_tables, patients_by_video
from mmsurg.sources.custom.recordings import Names, PictureFolder, Recordings
from mmsurg.sources.custom.split import fold_split, save_order, saved_order
from mmsurg.sources.custom.summary import describe_labels, describe_patients, describe_pictures
from mmsurg.sources.custom.supplied_splits import supplied_splits
from mmsurg.sources.formats.label_files import video_key
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.formats.label_tracks import DEFAULT_TRACK
from mmsurg.sources.formats.presence import PresenceRows, presence_track
from mmsurg.sources.formats.tables import Table
from mmsurg.sources.source import Source, Split, SuppliedSplit
from mmsurg.sources.surgery import Surgery

_FOLD = re.compile(r"fold([1-9]\d*)(?:of(\d+))?")


class Custom(Source):
    name = "custom"
    counts_frames = False
    splits: ClassVar[dict[str, Split]] = {"saved": {}, "fold1 to fold5": {}, "fold2of10": {}}

    def __init__(self, root: Path) -> None:
        """`root` may be one label file, which is then the only one to be read."""
        super().__init__(root.parent if root.is_file() else root)
        self._named = root
        self._seeds_drawn: set[int] = set()

    @cached_property
    def base(self) -> Path:
        return base_of(self.root)

    @cached_property
    def _recordings(self) -> Recordings:
        return Recordings(self.base)

    @cached_property
    def _labels(self) -> Labels:
        return Labels(sort_files(self._named, self.base, self._recordings.has))

    @cached_property
    def _ids(self) -> Names:
        return Names(self._labels.files)

    @cached_property
    def _ids_by_picture_name(self) -> dict[str, str]:
        folders = (self._recordings.videos(), self._recordings.frames)
        return {video_key(self._name_in(f, v)): v for f in folders for v in self.label_files}

    @cached_property
    def _patient_tables(self) -> list[Table]:
        return patient_tables(self._labels)

    @cached_property
    def _patients(self) -> dict[str, str]:
        return patients_by_video(self._labels, self._patient_tables, self.normalise_id)

    @cached_property
    def classes(self) -> Mapping[str, list[str]]:
        classes = {track: listed.names for track, listed in self._labels.classes.items()}
        if self._labels.phase_track in classes:
            classes[DEFAULT_TRACK] = classes[self._labels.phase_track]
        return classes

    def normalise_id(self, text: str) -> str:
        return self._ids.find(text) or self._ids_by_picture_name.get(video_key(text), text)

    def find_label_files(self) -> dict[str, Path]:
        return {video: next(iter(files.values())) for video, files in self._labels.files.items()}

    def patient_of(self, video_id: str) -> str:
        return self._patients.get(video_id, video_id)

    def supplied_splits(self) -> Mapping[str, SuppliedSplit]:
        return supplied_splits(self._labels, self._patient_tables)

    def named_split(self, name: str, seed: int) -> Split | None:
        match = _FOLD.fullmatch("fold1" if name == "saved" else name)
        if match is None:
            return None
        self._seeds_drawn.add(seed)
        order = saved_order(self.base, self._patients, seed)
        return fold_split(order, int(match[1]), int(match[2] or 5))

    def save_split(self) -> None:
        for seed in self._seeds_drawn:
            save_order(self.base, self._patients, seed)

    def first_frame_of(self, rows: LabelRows) -> int:
        return first_frame(rows)

    def lists_classes(self, track: str) -> bool:
        return bool(self._labels.list_files(self._own_name(track)))

    def label_rows(self, video_id: str, track: str) -> LabelRows:
        tracks, track = self._labels.tracks_of(video_id), self._own_name(track)
        if track not in tracks:
            raise UserError(f"{self.label_files[video_id]}: {video_id} has no {track} labels.")
        if isinstance(rows := tracks[track], PresenceRows):
            return super().label_rows(video_id, track)
        return self._labels.classes[track].named(rows)

    def frame_rate(self, video_id: str) -> float:
        pictures = self.recording(video_id)
        return pictures.rate if pictures else 1

    def recording(self, video_id: str) -> Frames | None:
        return self._open(self._video(video_id, None), self._images(video_id))

    def read(self, video_id: str, videos: Path | None = None) -> Surgery:
        video, images = self._video(video_id, videos), self._images(video_id)
        files, pictures = self._labels.tracks_of(video_id), self._open(video, images)
        unit_notes = check_units(files.values(), pictures)
        per_second, found = partial(labels_per_second, pictures=pictures), {}
        for track, rows in files.items():
            classes = self._labels.classes[track]
            if isinstance(rows, PresenceRows):
                found[track] = presence_track(classes.named(rows), classes.names, per_second)
            else:
                found[track] = per_second(rows, classes.named(rows).class_ids(classes.names))
        longest = max(found, key=lambda track: len(found[track]))
        labels = {t: self._unlabelled(t, len(found[longest])) for t in self._labels.classes}
        for track, values in found.items():
            labels[track][: len(values)] = values
        last = files[longest]
        # By its contents, it is known under another name, and two hospitals' case01 stay apart.
        content = (
            sampled_digest(pictures.files())
            if pictures
            else digest_of([video_id, found[longest].tolist()])
        )
        return Surgery(
            id=video_id,
            labels={track: labels[self._own_name(track)] for track in self.classes},
            label_file=last.file,
            identity=f"custom/{content}",
            is_known_by_contents=True,
            images=images,
            video=video,
            first_image=None,
            last_line=int(last.lines[-1]),
            may_end_early=last.form == "spans",
            unit_notes=unit_notes,
        )

    def notes(self) -> list[str]:
        folder, notes = self._labels.folder, list(describe_labels(self._labels))
        for pictures in (self._recordings.videos(), self._recordings.frames):
            names = {video_id: self._name_in(pictures, video_id) for video_id in self.label_files}
            notes += describe_pictures(folder, pictures, names)
        return [*notes, *describe_patients(folder, self._patient_tables, self._patients)]

    def _own_name(self, track: str) -> str:
        return self._labels.phase_track if track == DEFAULT_TRACK else track

    def _unlabelled(self, track: str, seconds: int) -> np.ndarray:
        is_multi = self._labels.is_multi_label(track)
        return np.full((seconds, len(self.classes[track])) if is_multi else seconds, -1)

    def _video(self, video_id: str, videos: Path | None) -> Path:
        folder = self._recordings.videos(videos)
        return folder.video(self._name_in(folder, video_id))

    def _images(self, video_id: str) -> Path:
        folders = (self._recordings.frames, self._recordings.videos())
        found = (folder.images(self._name_in(folder, video_id)) for folder in folders)
        return next(filter(None, found), folders[0].path / video_id)

    def _name_in(self, folder: PictureFolder, video_id: str) -> str:
        """The video's name there, unless that is another video's."""
        name = folder.names.find(video_id) or video_id
        return name if self._ids.find(name) in (None, video_id) else video_id

    @staticmethod
    def _open(video: Path, images: Path) -> Frames | None:
        path = video if video.exists() else images
        return open_frames(path, first_number=None) if path.exists() else None
