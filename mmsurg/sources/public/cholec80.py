"""Cholec80: `phase_annotations/video01-phase.txt`, with `videos/` or `frames/`."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from mmsurg.sources.formats.label_files import read_track
from mmsurg.sources.formats.label_rows import LabelRows
from mmsurg.sources.formats.presence import presence_track
from mmsurg.sources.layout import camma_identity
from mmsurg.sources.public.cholect50_classes import PHASES
from mmsurg.sources.public.phase_text import PhaseTextSource, numbered_split
from mmsurg.sources.public.unpacked import first_existing, unpacked_folders
from mmsurg.sources.source import Split

TOOLS = ("Grasper", "Bipolar", "Hook", "Scissors", "Clipper", "Irrigator", "SpecimenBag")


class Cholec80(PhaseTextSource):
    name = "cholec80"
    phases = PHASES
    id_form, id_prefix = "video{:02d}", "video|vid"
    label_folders, example_label = ("phase_annotations",), "video01-phase.txt"
    splits: ClassVar[dict[str, Split]] = {
        "40-8-32": numbered_split(
            id_form, train=range(1, 41), val=range(41, 49), test=range(49, 81)
        ),
        "32-8-40": numbered_split(
            id_form, train=range(1, 33), val=range(33, 41), test=range(41, 81)
        ),
    }

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        return {"phase": PHASES, "tool": TOOLS}

    def frame_rate(self, video_id: str) -> float:
        return 25

    def identity(self, series: str | None, video_id: str) -> str:
        return camma_identity(series, int(video_id.removeprefix("video")))

    def other_tracks(self, base: Path, video_id: str, seconds: int) -> dict[str, np.ndarray]:
        folders = unpacked_folders(self.root, base, "tool_annotations")
        file = first_existing(folders, f"{video_id}-tool.txt")
        if not file.is_file():
            return {}
        fps = self.frame_rate(video_id)

        def per_second(rows: LabelRows, values: np.ndarray) -> np.ndarray:
            return rows.numbered(fps).values_at(values, np.arange(seconds) * fps)

        return {"tool": presence_track(read_track(file, "tool"), TOOLS, per_second)}
