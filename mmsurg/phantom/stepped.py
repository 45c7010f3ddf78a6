"""Synthetic surgeries with phases and steps, in the files of GraSP and MultiBypass140."""

import json
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mmsurg.phantom.pictures import in_folder, write_images, write_video
from mmsurg.phantom.scene import Scene
from mmsurg.phantom.script import Script, draw_actions
from mmsurg.sources.public.multibypass140 import CENTRES
from mmsurg.sources.public.multibypass140_classes import PHASES, STEPS
from mmsurg.tasks import runs

GRASP_CLASSES = {"phases": 11, "steps": 21}
_SKIPPED_SHARE, _IDLE_SHARE = 0.1, 0.15


def write_stepped_script(
    rng: np.random.Generator, seconds: int, *, phases: int, steps: int
) -> Script:
    """Steps 1, 2, 3... in order, some skipped and some followed by the idle step 0.

    Each phase has a pace of its own, so the time gone by says little about the time to come.
    """
    order = np.flatnonzero(rng.random(steps - 1) > _SKIPPED_SHARE) + 1
    phase_of = (order - 1) * phases // (steps - 1)
    paces = rng.lognormal(-0.18, 0.6, phases)[phase_of] * rng.lognormal(0, 0.15, len(order))
    lengths = np.diff(np.ceil(np.r_[0, paces.cumsum()] * seconds / len(order))).astype(int)
    by_second = order.repeat(lengths)
    for start, end in zip(*runs(by_second), strict=True):
        if rng.random() < _IDLE_SHARE:
            by_second[end - (end - start) // 3 : end] = 0
    phase_ids = phase_of.repeat(lengths)
    return Script(phase_ids, draw_actions(rng, phase_ids % 7), steps=by_second)


def write_multibypass140(
    root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool
) -> None:
    def segments(labels: np.ndarray, names: Sequence[str]) -> list[dict]:
        return [
            {
                "start": int(1000 * start + 400),
                "end": int(1000 * end + 400),
                "label_name": names[labels[start]],
                "label_id": int(labels[start]),
            }
            for start, end in zip(*runs(labels), strict=True)
        ]

    overlay = {"start": 2100, "end": 4300, "label_name": "out_of_body", "label_id": 12}
    document = {
        "phases": [*segments(scene.script.phases, PHASES), overlay],
        "steps": segments(np.asarray(scene.script.steps), STEPS),
    }
    centre = _centre(video_id)
    file = root / "labels" / centre / "labels_by70" / f"{video_id}.mp4.json"
    in_folder(file).write_text(json.dumps(document))
    folder = root / CENTRES[centre][1]
    if mp4:
        write_video(folder / "videos" / f"{video_id}.mp4", scene)
    else:
        write_images(folder / "frames" / video_id, scene, f"{video_id}_{{:08d}}.jpg", first=1)


def write_multibypass140_folds(root: Path, split: Mapping[str, Sequence[str]]) -> None:
    """Fold 1, which exchanges the validation and the test videos."""
    names = {"train": "train/1fps_100_1", "val": "test/1fps_1", "test": "val/1fps_1"}
    for centre in CENTRES:
        for subset, ids in split.items():
            file = (
                root / "labels" / centre / "labels_by70_splits/labels" / f"{names[subset]}.pickle"
            )
            in_folder(file).write_bytes(pickle.dumps({v: [] for v in ids if _centre(v) == centre}))


def _centre(video_id: str) -> str:
    return next(centre for centre, (prefix, _) in CENTRES.items() if video_id.startswith(prefix))


def write_grasp(root: Path, video_id: str, scene: Scene, *, series: str, mp4: bool) -> None:
    """GraSP has no videos. The labels wait beside the images for `join_grasp_labels`."""
    write_images(root / "frames" / video_id, scene, "{:05d}.jpg", first=_first_image(video_id))
    np.save(root / f"{video_id}.npy", [scene.script.phases, np.asarray(scene.script.steps)])


def join_grasp_labels(root: Path, split: Mapping[str, Sequence[str]]) -> None:
    for part, cases in {"train": [*split["train"], *split["val"]], "test": split["test"]}.items():
        images: list[dict] = []
        annotations = []
        for case in cases:
            labels = np.load(root / f"{case}.npy")
            (root / f"{case}.npy").unlink()
            for number, (phase, step) in enumerate(labels.T.tolist(), _first_image(case)):
                name, key = f"{case}/{number:05d}.jpg", len(images) + 1
                images.append(
                    {"id": key, "file_name": name, "video_name": case, "frame_num": number}
                )
                annotations.append(
                    {"image_id": key, "image_name": name, "phases": phase, "steps": step}
                )
        categories = {
            f"{key}_categories": [
                {"id": i, "name": f"{key[:-1].title()} {i}" if i else "Idle"} for i in range(count)
            ]
            for key, count in GRASP_CLASSES.items()
        }
        document = categories | {"images": images, "annotations": annotations[::-1]}
        file = root / "annotations" / f"grasp_long-term_{part}.json"
        in_folder(file).write_text(json.dumps(document))


def _first_image(case: str) -> int:
    return int(case.removeprefix("CASE")) % 2
