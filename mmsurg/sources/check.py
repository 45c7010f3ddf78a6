"""Reading a whole dataset to find every problem at once."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mmsurg.errors import UserError, listing
from mmsurg.media import Frames
from mmsurg.sources.catalog import open_source, source_class, video_folder
from mmsurg.sources.pictures import END_TOLERANCE_SECONDS, available_kinds, open_pictures
from mmsurg.sources.source import Source
from mmsurg.sources.splits import describe_split, require_distinct, resolve_split
from mmsurg.sources.surgery import Surgery, describe_units


@dataclass
class VideoReport:
    id: str
    subset: str | None = None
    seconds: int = 0
    labelled_seconds: int = 0
    pictures: list[str] = field(default_factory=list)


@dataclass
class DatasetReport:
    """A problem would stop a run. A note is something that a run copes with."""

    dataset: str
    videos: list[VideoReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def check_dataset(
    name: str,
    root: str | Path | None = None,
    *,
    split: str | Mapping[str, Any] | None = None,
    videos: str | Path | None = None,
    decode: bool = True,
    show: Callable[[Surgery, Frames, Mapping[str, Sequence[str]]], None] | None = None,
) -> DatasetReport:
    """Read every label file and open every recording. With `decode`, read every frame too.

    Nothing is written, to the dataset or to the cache.

    `show` is given each surgery whose pictures fit it, with those and the classes.
    """
    report = DatasetReport(source_class(name).name)
    try:
        source, video_files = open_source(name, root), video_folder(videos)
        files = source.label_files
    except UserError as error:
        report.problems.append(str(error))
        return report

    subsets: dict[str, list[str]] = {}
    try:
        subsets = resolve_split(source, split)
        report.notes += describe_dataset(source, split)
    except UserError as error:
        report.problems.append(str(error))
    for subset, ids in subsets.items():
        if missing := [video_id for video_id in ids if video_id not in files]:
            # Having some of the videos is fine, unless the user named the split.
            (report.problems if split or source.name == "custom" else report.notes).append(
                f"The {split or 'default'} split's {subset} videos {listing(missing)} have no "
                f"label file in {source.root}. Add them, or choose another split."
            )
    subset_of = {video_id: subset for subset, ids in subsets.items() for video_id in ids}

    surgeries: dict[str, Surgery] = {}

    def check_video(video_id: str) -> DatasetReport:
        part = DatasetReport(source.name, [VideoReport(video_id, subset_of.get(video_id))])
        try:
            surgeries[video_id] = source.read(video_id, video_files)
            _check_pictures(surgeries[video_id], part, decode)
            if show and not part.problems:
                show(surgeries[video_id], open_pictures(surgeries[video_id]), source.classes)
        except UserError as error:
            part.problems.append(str(error))
        return part

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        parts = pool.map(check_video, files)
        for part in tqdm(parts, total=len(files), desc="Checking", unit="video", disable=None):
            report.videos += part.videos
            report.notes += part.notes
            report.problems += part.problems
    report.notes += describe_units(surgeries[v] for v in files if v in surgeries)
    try:
        placed = ((surgeries[v], subset_of[v]) for v in subset_of if v in surgeries)
        require_distinct(placed, store=False)
    except UserError as error:
        report.problems.append(str(error))
    report.problems = list(dict.fromkeys(report.problems))
    return report


def describe_dataset(
    source: Source, split: str | Mapping[str, Any] | None, protocol: str = "standard"
) -> list[str]:
    """The summary that `mmsurg check` and training both print."""
    return source.notes() + describe_split(source, split, protocol)


def _check_pictures(surgery: Surgery, report: DatasetReport, decode: bool) -> None:
    video, labelled = report.videos[0], np.flatnonzero(surgery.labelled)
    video.seconds, video.labelled_seconds = surgery.seconds, len(labelled)
    report.notes += surgery.faults
    video.pictures = available_kinds(surgery)
    for kind in video.pictures or ["video"]:
        try:
            frames = open_pictures(surgery, kind)
        except UserError as error:
            report.problems.append(str(error))
            continue
        report.notes += [f"{frames.path}: {note}" for note in frames.notes()]
        if (without := labelled[~frames.has(labelled)]).size:
            report.notes.append(
                f"{frames.path}: no frame for the labelled seconds {listing(without)}. "
                "They are left out."
            )
        if (rest := round(frames.duration) - surgery.seconds) > END_TOLERANCE_SECONDS:
            report.notes.append(f"{frames.path}: the last {rest} s have no labels.")
        if decode:
            report.problems += frames.verify()
