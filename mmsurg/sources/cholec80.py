"""Cholec80: `phase_annotations/video01-phase.txt`, with `videos/` or `frames/`."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from mmsurg.errors import UserError, listing
from mmsurg.sources.cholect50_classes import PHASES
from mmsurg.sources.label_files import read_label_file
from mmsurg.sources.layout import camma_identity, child
from mmsurg.sources.phase_text import PhaseTextSource, numbered_split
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

    def video_folders(self, base: Path, label_file: Path) -> list[Path]:
        return [child(base, "videos")]

    def identity(self, series: str | None, video_id: str) -> str:
        return camma_identity(series, int(video_id.removeprefix("video")))

    def other_tracks(self, base: Path, video_id: str, seconds: int) -> dict[str, np.ndarray]:
        file = child(child(base, "tool_annotations"), f"{video_id}-tool.txt")
        if not file.is_file():
            return {}
        columns, fps = read_label_file(file), self.frame_rate(video_id)
        if missing := [tool for tool in TOOLS if tool.lower() not in columns]:
            raise UserError(f"{file}: no column for {listing(missing)}. Restore the file.")
        tools = [columns[tool.lower()].numbered(fps) for tool in TOOLS]
        frames = np.arange(seconds) * fps
        present = np.stack(
            [rows.values_at(rows.class_ids(["0", "1"]), frames) for rows in tools], 1
        )
        return {"tool": np.where((present < 0).any(1, keepdims=True), -1, present).astype(np.int8)}
