"""A synthetic surgery in CholecT50's files."""

import json
from pathlib import Path

import av
import cv2

from mmsurg.phantom.scene import Scene
from mmsurg.phantom.script import Script
from mmsurg.sources.cholect50 import COLUMNS, ROW_LENGTH
from mmsurg.sources.cholect50_classes import CLASSES, TRIPLET_PARTS

FPS = 25


def write_surgery(root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool) -> None:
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
    _folder(root / "labels").joinpath(f"{video_id}.json").write_text(json.dumps(document))
    images = _folder(root / "videos" / video_id)
    for second in range(seconds):
        picture = cv2.cvtColor(scene.render(second), cv2.COLOR_RGB2BGR)
        (images / f"{second:06d}.png").write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    if mp4:
        write_video(_folder(root / "cholec80" / "videos") / f"video{number:02d}.mp4", scene)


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


def write_video(path: Path, scene: Scene) -> None:
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "crf": "20"})
        stream.width, stream.height = scene.size.tolist()
        for index in range(len(scene.script.phases) * FPS):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene.render(index / FPS))))
        container.mux(stream.encode())


def _folder(path: Path) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    return path
