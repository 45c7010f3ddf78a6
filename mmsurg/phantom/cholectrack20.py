"""A synthetic surgery in CholecTrack20's files."""

import json
from pathlib import Path

from mmsurg.phantom.pictures import in_folder, write_images, write_video
from mmsurg.phantom.scene import Scene
from mmsurg.sources.public.cholect50_classes import INSTRUMENTS
from mmsurg.sources.public.cholectrack20 import EVENTS, FOLDERS, FPS, CholecTrack20

# What each kind of work brings about, and after how many seconds.
CAUSES = {"cut": "bleeding", "clip": "bleeding", "coagulate": "smoke", "aspirate": "occluded"}
DELAY = 4


def write_cholectrack20(root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool) -> None:
    """As in the real set, test videos have an mp4 and the others have images."""
    phases = scene.script.phases.tolist()
    records: list[list[dict]] = [[] for _ in phases]
    for action in scene.script.actions:
        instrument, verb, _ = action.parts
        for second in range(max(int(action.enters), 0), min(int(action.gone) + 1, len(phases))):
            event = CAUSES.get(verb) if action.start + DELAY <= second < action.end else None
            flags = {name: int(name == event) for name in EVENTS}
            record = {"instrument": INSTRUMENTS.index(instrument), "phase": phases[second], **flags}
            records[second].insert(0, record)
    subsets = CholecTrack20.splits["official"].values()
    part = next(name for name, ids in zip(FOLDERS, subsets, strict=True) if video_id in ids)
    folder = root / part / video_id
    annotations = {FPS * second + 1: tools for second, tools in enumerate(records)}
    in_folder(folder / f"{video_id}.json").write_text(json.dumps({"annotations": annotations}))
    if mp4 and part == "Testing":
        write_video(folder / f"{video_id.lower()}.mp4", scene)
    else:
        write_images(folder / "Frames", scene, first=1, step=FPS)
