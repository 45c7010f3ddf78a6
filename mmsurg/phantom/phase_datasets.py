"""A synthetic surgery in the files of each phase dataset. Without `mp4` it gets 1 fps images."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from mmsurg.phantom.pictures import in_folder, write_images, write_video
from mmsurg.phantom.scene import Scene
from mmsurg.sources.public.cholec80 import TOOLS
from mmsurg.sources.public.cholect50_classes import INSTRUMENTS, PHASES
from mmsurg.sources.public.heichole import HeiChole
from mmsurg.sources.public.m2cai16 import M2CAI16
from mmsurg.tasks import runs


def write_cholec80(root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool) -> None:
    # The real files have one row more than 25 for each image.
    phases = np.r_[scene.script.phases.repeat(25), scene.script.phases[-1]]
    _write_names(root / "phase_annotations" / f"{video_id}-phase.txt", np.take(PHASES, phases))
    rows = [("Frame", *TOOLS), *((25 * second, *row) for second, row in enumerate(_tools(scene)))]
    _write_rows(root / "tool_annotations" / f"{video_id}-tool.txt", rows, "\t")
    _write_pictures(root, video_id, scene, mp4 and f"videos/{video_id}.mp4")


def write_m2cai16(root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool) -> None:
    stem = f"{'test' if video_id.startswith('test') else 'train'}_dataset/{video_id}"
    _write_names(root / f"{stem}.txt", np.take(M2CAI16.phases, scene.script.phases.repeat(25)))
    _write_pictures(root, video_id, scene, mp4 and f"{stem}.mp4")


def write_heichole(root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool) -> None:
    fps = round(HeiChole(root).frame_rate(video_id))
    file = root / "Annotations" / "Phase" / f"{video_id}_Annotation_Phase.csv"
    _write_rows(file, enumerate(scene.script.phases.repeat(fps)), ",")
    _write_pictures(root, video_id, scene, mp4 and f"Videos/Full/{video_id}.mp4", fps)


def write_autolaparo(root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool) -> None:
    rows = [("Frame", "Phase"), *enumerate(scene.script.phases + 1, 1)]
    _write_rows(root / "labels" / f"label_{video_id}.txt", rows, "\t")
    _write_pictures(root, video_id, scene, mp4 and f"videos/{video_id}.mp4")


def write_custom(root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool) -> None:
    """The cases take turns at each form of label file, and have steps with holes, and tools."""
    phases, form = scene.script.phases, int(video_id.removeprefix("case")) % 3
    spans = list(zip(*runs(phases), strict=True))
    forms: tuple[list, ...] = (
        [("frame", "label"), *enumerate(np.take(PHASES, phases.repeat(25 if mp4 else 1)))],
        [("start", "end", "label"), *((_clock(a), _clock(b), PHASES[phases[a]]) for a, b in spans)],
        [("start", "end", "label"), *((a, b, PHASES[phases[a]]) for a, b in spans)],
    )
    _write_rows(root / "labels" / f"{video_id}.csv", forms[form], ",")
    acts = [action for action in scene.script.actions if action.hand == "right"]
    steps = [(action.start, min(action.end, len(phases)), action.parts[1]) for action in acts]
    rows = [("start", "end", "label"), *(steps or [(0, 1, "-1")])]
    _write_rows(root / "labels" / "step" / f"{video_id}.csv", rows, ",")
    tools = [("second", *TOOLS), *((second, *row) for second, row in enumerate(_tools(scene)))]
    _write_rows(root / "labels" / "tool" / f"{video_id}.csv", tools, ",")
    _write_pictures(root, video_id, scene, mp4 and f"videos/{video_id}.mp4")


def write_custom_tables(root: Path, split: Mapping[str, Sequence[str]]) -> None:
    ids, same_patient = [v for subset in split.values() for v in subset], split["train"][:2]
    patients = [(v, f"P{ids.index(same_patient[0] if v in same_patient else v)}") for v in ids]
    _write_rows(root / "patients.csv", [("video", "patient"), *patients], ",")
    _write_rows(root / "classes.txt", zip(PHASES), ",")


def _tools(scene: Scene) -> np.ndarray:
    present = np.zeros((len(scene.script.phases), len(TOOLS)), int)
    for action in scene.script.actions:
        present[action.start : action.end, INSTRUMENTS.index(action.parts[0])] = 1
        present[action.start : action.end, -1] |= action.parts[2] == "specimen_bag"
    return present


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"


def _write_names(file: Path, names: np.ndarray) -> None:
    _write_rows(file, [("Frame", "Phase"), *enumerate(names.tolist())], "\t")


def _write_rows(file: Path, rows: Iterable[Iterable[object]], separator: str) -> None:
    in_folder(file).write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))


def _write_pictures(
    root: Path, video_id: str, scene: Scene, video: str | bool, fps: int = 25
) -> None:
    if isinstance(video, str):
        write_video(root / video, scene, fps)
    else:
        write_images(root / "frames" / video_id, scene, f"{video_id}_{{:06d}}.png", first=1)
