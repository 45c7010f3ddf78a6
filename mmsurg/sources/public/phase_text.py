"""What Cholec80, M2CAI16, HeiChole and AutoLaparo share: a text file of phases for each video."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

import numpy as np

from mmsurg.errors import UserError
from mmsurg.sources.formats.label_files import read_track
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.formats.tables import TABLE_SUFFIXES
from mmsurg.sources.layout import find_folder, find_video, phantom_series, visible
from mmsurg.sources.public.unpacked import first_existing, unpacked_folders
from mmsurg.sources.source import Source, Split
from mmsurg.sources.surgery import Surgery


def numbered_split(form: str, **subsets: Iterable[int]) -> Split:
    return {subset: [form.format(n) for n in numbers] for subset, numbers in subsets.items()}


class PhaseTextSource(Source):
    """The root may also be a plain folder of the label files."""

    phases: ClassVar[tuple[str, ...]]
    id_form: ClassVar[str]
    # Regular expressions for what may stand before a video's number, and after it in a label file.
    id_prefix: ClassVar[str]
    label_suffix: ClassVar[str] = r"([ _-]?phases?)?"
    label_folders: ClassVar[tuple[str, ...]]
    example_label: ClassVar[str]

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        return {"phase": self.phases}

    def normalise_id(self, text: str) -> str:
        match = re.fullmatch(rf"(?:{self.id_prefix})?[ _-]?(\d+)", text.strip(), re.IGNORECASE)
        return self.id_form.format(int(match[1])) if match else text

    def id_of_label(self, file: Path) -> str | None:
        pattern = rf"((?:{self.id_prefix})?[ _-]?\d+){self.label_suffix}"
        match = re.fullmatch(pattern, file.stem, re.IGNORECASE)
        is_table = file.suffix.lower() in TABLE_SUFFIXES
        return self.normalise_id(match[1]) if match and is_table else None

    def find_label_files(self) -> dict[str, Path]:
        folders = [find_folder(self.root, name) for name in self.label_folders]
        files: dict[str, Path] = {}
        for folder in [folder for folder in folders if folder.is_dir()] or [self.root]:
            for file in visible(folder):
                video_id = self.id_of_label(file)
                if video_id and (other := files.setdefault(video_id, file)) != file:
                    raise UserError(f"{other} and {file} label the same video. Remove one.")
        if not files:
            raise UserError(
                f"{self.root}: no label files. Unpack {self.name} there, so that it holds "
                f"{self.label_folders[0]}/{self.example_label}."
            )
        return dict(sorted(files.items(), key=lambda item: (len(item[0]), item[0])))

    def video_folders(self, base: Path, label_file: Path, videos: Path | None) -> list[Path]:
        """Where the video may be, the usual place first.

        `base` is the dataset's own folder, and `videos` one that the user keeps apart from it.
        """
        return [videos] if videos else unpacked_folders(self.root, base, "videos")

    def label_rows(self, video_id: str, track: str) -> LabelRows:
        if track != "phase":
            return super().label_rows(video_id, track)
        rows = read_track(self.label_files[video_id], track)
        if rows.form == "list":
            raise rows.fault(0, "the rows have no frame numbers. Use the dataset's own files.")
        return rows

    def read(self, video_id: str, videos: Path | None = None) -> Surgery:
        file, fps = self.label_files[video_id], self.frame_rate(video_id)
        rows = self.label_rows(video_id, "phase").numbered(fps, self.first_frame)
        ids = rows.class_ids(self.phases, self.first_class)
        phases = rows.values_at(ids, np.arange(0, rows.end, fps))
        depth = len(Path(self.label_folders[0]).parts)
        base = self.root if file.parent == self.root else file.parents[depth]
        return Surgery(
            id=video_id,
            labels={"phase": phases, **self.other_tracks(base, video_id, len(phases))},
            label_file=file,
            identity=self.identity(phantom_series(base), video_id),
            images=first_existing(unpacked_folders(self.root, base, "frames"), video_id),
            video=find_video(self.video_folders(base, file, videos), video_id, self.id_of_video),
            first_image=None,
            last_line=int(rows.lines[-1]),
        )

    def id_of_video(self, file: Path) -> str:
        return self.normalise_id(file.stem)

    def other_tracks(self, base: Path, video_id: str, seconds: int) -> dict[str, np.ndarray]:
        return {}
