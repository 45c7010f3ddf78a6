"""Cataract-101's layout: annotations.csv has each phase's first frame, counted from 0.

phases.csv beside it names the phases, and videos.csv has each video's rate and length.
"""

from pathlib import Path

from mmsurg.sources.formats.exports.opened import OpenedFile
from mmsurg.sources.formats.exports.spans import Export
from mmsurg.sources.formats.tables import Rows
from mmsurg.sources.layout import child, visible

_TOOL = "Cataract-101"
_HEADERS = {
    "annotations": ["videoid", "frameno", "phase"],
    "phases": ["phase", "meaning"],
    "videos": ["videoid", "frames", "fps", "surgeon", "experience"],
}


def read_cataract101_folder(folder: Path, fps: float | None) -> Export | None:
    file = child(folder, "annotations.csv")
    return read_cataract101(OpenedFile(file, fps)) if file.is_file() else None


def read_cataract101(file: OpenedFile) -> Export | None:
    if not any(_rows(file, kind) for kind in _HEADERS):
        return None
    paths = {kind: child(file.path.parent, f"{kind}.csv") for kind in _HEADERS}
    tables = {k: _rows(OpenedFile(p, None), k) if p.is_file() else [] for k, p in paths.items()}
    if not (starts := _rows(file, "annotations")):
        how = [f"It is read with {paths['annotations'].name}."]
        return Export(file.path, _TOOL, how=how) if tables["annotations"] else None
    # Without the table of videos, it is a plain table of frames.
    if not tables["videos"]:
        return None

    export, of_videos = Export(file.path, _TOOL), Export(paths["videos"], _TOOL)
    export.say("A phase lasts from its FrameNo to the next row, or to the end of the video.")
    export.say("videos.csv gives each video's rate and length. Its surgeons are not read.")
    if names := {row[0]: row[1] for _, row in tables["phases"]}:
        export.say("phases.csv names the phases.")
        export.classes["phase"] = list(names.values())
    videos = {row[0]: (line, row) for line, row in tables["videos"]}
    stems = {path.stem for path in visible(child(file.path.parent, "videos"))}
    by_video: dict[str, Rows] = {}
    for line, row in starts:
        if row[0] not in videos or (names and row[2] not in names):
            missing = f"phases.csv has no {row[2]!r}" if row[0] in videos else ""
            raise export.fault(line, f"{missing or f'videos.csv has no {row[0]!r}'}. Add it there.")
        by_video.setdefault(row[0], []).append((line, row))
    for video_id, rows in by_video.items():
        length, rate = (of_videos.number(n, videos[video_id][0]) for n in videos[video_id][1][1:3])
        fps = export.rate(file.fps or rate, "It is the rate of the videos.")
        bounds = [export.number(row[1], line) / fps for line, row in rows] + [length / fps]
        video = video_id if video_id in stems else f"case_{video_id}"
        for (line, row), start, end in zip(rows, bounds, bounds[1:], strict=False):
            export.add(video, "phase", names.get(row[2], row[2]), start, end, line)
    return export.finished()


def _rows(file: OpenedFile, kind: str) -> Rows:
    """The rows below the header, if it is that of such a table."""
    header = _HEADERS[kind]
    rows = file.sheets(header[1])[""] if all(title in file.head[:200] for title in header) else []
    if not rows or [title.lower() for title in rows[0][1] if title] != header:
        return []
    for line, row in rows:
        if sum(map(bool, row)) != len(header):
            raise Export(file.path, _TOOL).fault(line, f"expected {len(header)} cells. Correct it.")
    return rows[1:]
