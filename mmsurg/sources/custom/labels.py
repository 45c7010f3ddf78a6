"""A custom dataset's label files as a whole: their videos, tracks and classes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.sources.custom.class_lists import ClassList
from mmsurg.sources.custom.classes import classes_of
from mmsurg.sources.custom.folder import Folder
from mmsurg.sources.formats.column_titles import read_title
from mmsurg.sources.formats.label_files import (
    Sheet,
    read_label_file,
    read_sheet,
    read_track,
    video_key,
    video_name,
)
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.formats.label_tracks import DEFAULT_TRACK
from mmsurg.sources.formats.presence import PresenceRows


class Labels:
    """The videos, tracks and classes of a dataset. Each file and video's rows are read once.

    Args:
        folder: The dataset's files by kind.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._tracks: dict[str, dict[str, LabelRows]] = {}

    @cached_property
    def sheets(self) -> dict[Path, Sheet]:
        """Without the faulty files, whose faults show when their videos are read."""
        sheets = {}
        for file in (file for files in self.folder.labels.values() for file in files):
            with suppress(UserError):
                sheets[file] = read_sheet(file)
        return sheets

    @cached_property
    def files(self) -> dict[str, dict[str | None, Path]]:
        """For each id: its file in labels/ under None, and those in labels/TRACK/ by track."""
        ids: dict[str, str] = {}
        files: dict[str, dict[str | None, Path]] = {}
        for track in sorted(self.folder.labels, key=lambda track: track or ""):
            for file in self.folder.labels[track]:
                names = self.sheets[file].videos if file in self.sheets else [""]
                for name in (name or file.stem for name in names):
                    own = files.setdefault(ids.setdefault(video_key(name), video_name(name)), {})
                    if (other := own.setdefault(track, file)) != file:
                        raise UserError(
                            f"{other} and {file} label the same video, {name}. Remove one."
                        )
        for file, sheet in self.sheets.items():
            inner = video_key(sheet.inner_name)
            if inner in ids and inner != video_key(file.stem) and not inner.isdecimal():
                raise UserError(
                    f"{file}: its rows name the video {sheet.inner_name}, which has another file. "
                    "Correct the file's name, or that in its rows."
                )
        if not files:
            unknown = self.folder.names(self.folder.unknown)
            raise UserError(
                f"{self.folder.base}: no label files (.csv, .tsv, .txt or .xlsx)"
                f"{f', only {unknown}' if unknown else ''}. Put a sheet such as labels.xlsx there, "
                "with the columns video,start,end,label, or a file such as labels/case01.csv for "
                "each video."
            )
        folders = [
            track for track in self.folder.labels if track and read_title(track).role != "label"
        ]
        if len(folders) > 1 and all(len(own) == 1 for own in files.values()):
            raise UserError(
                f"{self.folder.base}: a folder in labels/ is a track, but no video is in more than "
                f"one of {listing(folders)}. Move their files up to labels/ and, if the folders "
                "are patients, list those in patients.csv."
            )
        return dict(sorted(files.items(), key=lambda item: (len(item[0]), item[0])))

    def places(self) -> Iterator[tuple[str, Path, Sheet, str]]:
        """Each video with each of its files, and its name there."""
        for video_id, files in self.files.items():
            for file in filter(self.sheets.__contains__, files.values()):
                yield video_id, file, self.sheets[file], self.sheets[file].name_of(video_id) or ""

    def tracks_of(self, video_id: str) -> dict[str, LabelRows]:
        if video_id in self._tracks:
            return self._tracks[video_id]
        files, tracks = self.files[video_id], dict[str, LabelRows]()
        for folder, file in files.items():
            # In labels/step/, the main column is the step, whatever its title.
            main = folder and read_track(file, folder, DEFAULT_TRACK, video=video_id)
            for title, rows in read_label_file(file, video_id).items():
                track = folder if folder and rows is main else title
                if (other := tracks.setdefault(track, rows)) is not rows:
                    raise UserError(f"{other.file} and {file} both give the {track}. Keep one.")
        return self._tracks.setdefault(video_id, tracks)

    @cached_property
    def by_track(self) -> dict[str, list[LabelRows]]:
        tracks: dict[str, list[LabelRows]] = {}
        for video_id in self.files:
            for track, rows in self.tracks_of(video_id).items():
                tracks.setdefault(track, []).append(rows)
        self._require_one_title()
        return tracks

    def is_multi_label(self, track: str) -> bool:
        return isinstance(self.by_track[track][0], PresenceRows)

    @cached_property
    def phase_track(self) -> str:
        """The phase or, without one, the only track that gives each second one label."""
        single = [track for track in self.by_track if not self.is_multi_label(track)]
        is_only = len(single) == 1 and DEFAULT_TRACK not in self.by_track
        return single[0] if is_only else DEFAULT_TRACK

    def list_files(self, track: str) -> list[Path]:
        """classes/TRACK.txt and, for the phase, classes.txt."""

        def track_of(file: Path) -> str:
            name = file.stem.lower() if file.parent.name.lower() == "classes" else DEFAULT_TRACK
            return self.phase_track if name == DEFAULT_TRACK else name

        return [file for file in self.folder.classes if track_of(file) == track]

    @cached_property
    def classes(self) -> dict[str, ClassList]:
        place = self.folder.base / "classes"
        in_layout = {
            track: ClassList(file, names)
            for file, sheet in self.sheets.items()
            for track, names in sheet.classes.items()
            if not self.list_files(track)
        }
        classes = {
            track: in_layout.get(track)
            or classes_of(track, files, self.list_files(track), place / f"{track}.txt")
            for track, files in self.by_track.items()
        }
        if not any(listed.names for listed in classes.values()):
            raise next(iter(self.by_track.values()))[0].fault(0, "no row has a label. Add them.")
        return classes

    def _require_one_title(self) -> None:
        """Under two titles, half of the videos would have no labels in either track."""
        file_with: dict[str, Path] = {}
        for video_id, files in self.files.items():
            titles = self.tracks_of(video_id).keys() - files.keys()
            if len(titles) > 1:
                return
            file_with |= {t: self.tracks_of(video_id)[t].file for t in titles - file_with.keys()}
        if len(file_with) > 1:
            (first, file), (second, other) = list(file_with.items())[:2]
            raise UserError(
                f"{file} calls its labels {first!r}, and {other} {second!r}. Give both one title "
                f"or, if they are two tracks, put such files in labels/{second}/."
            )
