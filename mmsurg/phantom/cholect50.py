"""A synthetic surgery in CholecT50's files."""

import json
from pathlib import Path

from mmsurg.phantom.pictures import in_folder, write_images, write_video
from mmsurg.phantom.scene import Scene
from mmsurg.phantom.script import Script
from mmsurg.sources.public.cholect50 import COLUMNS, ROW_LENGTH
from mmsurg.sources.public.cholect50_classes import CLASSES, TRIPLET_PARTS


def write_cholect50(root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool) -> None:
    """`series` goes in the label file, and keeps a phantom apart from the real video of its id."""
    number = int(video_id.removeprefix("VID"))
    seconds = len(scene.script.phases)
    document = {
        "phantom": series,
        "video": number,
        "fps": 1,
        "num_frames": seconds,
        "categories": {track: dict(enumerate(names)) for track, names in CLASSES.items()},
        "annotations": _annotations(scene.script),
    }
    in_folder(root / "labels" / f"{video_id}.json").write_text(json.dumps(document))
    write_images(root / "videos" / video_id, scene)
    if mp4:
        write_video(root / "cholec80" / "videos" / f"video{number:02d}.mp4", scene)


def _annotations(script: Script) -> dict[int, list[list[int]]]:
    def row(**ids: int) -> list[int]:
        values = [-1] * ROW_LENGTH
        for track, class_id in ids.items():
            values[COLUMNS[track]] = int(class_id)
        return values

    rows: dict[int, list[list[int]]] = {second: [] for second in range(len(script.phases))}
    for action in script.actions:
        parts = dict(
            zip(("instrument", "verb", "target"), TRIPLET_PARTS[action.triplet], strict=True)
        )
        for second in range(action.start, min(action.end, len(rows))):
            rows[second].append(row(triplet=action.triplet, phase=script.phases[second], **parts))
    # As in the real files, an idle frame has one row of -1 that gives the phase.
    return {second: found or [row(phase=script.phases[second])] for second, found in rows.items()}
