"""Writing a whole synthetic dataset."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mmsurg.errors import UserError
from mmsurg.files import read_json, write_json
from mmsurg.phantom import phase_datasets, stepped
from mmsurg.phantom.cholect50 import write_cholect50
from mmsurg.phantom.cholectrack20 import write_cholectrack20
from mmsurg.phantom.scene import Scene
from mmsurg.phantom.script import Script, write_lookalike_script, write_script
from mmsurg.sources import source_class
from mmsurg.sources.layout import series_of
from mmsurg.sources.public.phase_text import numbered_split

SHORTEST_SECONDS = 20
# Raise this whenever the same settings come to draw something else.
DRAWING_VERSION = 1
# For each dataset, what draws a surgery's script and what writes its files.
FORMATS: dict[str, tuple[Callable[..., Script], Callable[..., None]]] = {
    "cholect50": (write_script, write_cholect50),
    "cholec80": (write_lookalike_script, phase_datasets.write_cholec80),
    "m2cai16": (partial(write_lookalike_script, trocars=True), phase_datasets.write_m2cai16),
    "heichole": (partial(write_lookalike_script, recurring=True), phase_datasets.write_heichole),
    "autolaparo": (write_lookalike_script, phase_datasets.write_autolaparo),
    "grasp": (partial(stepped.write_stepped_script, phases=11, steps=21), stepped.write_grasp),
    "cholectrack20": (write_script, write_cholectrack20),
    "multibypass140": (
        partial(stepped.write_stepped_script, phases=12, steps=46),
        stepped.write_multibypass140,
    ),
    "custom": (write_lookalike_script, phase_datasets.write_custom),
}
# What writes the files that cover several surgeries.
_FINISHERS = {
    "grasp": stepped.join_grasp_labels,
    "multibypass140": stepped.write_multibypass140_folds,
    "custom": phase_datasets.write_custom_tables,
}
_CUSTOM_SPLIT = numbered_split(
    "case{:02d}", train=range(1, 61), val=range(61, 80), test=range(80, 100)
)


def write_phantom(
    dataset: str,
    folder: str | Path,
    *,
    videos: int = 10,
    seconds: int = 180,
    height: int = 108,
    seed: int = 0,
    cues: bool = True,
    mp4: bool = True,
) -> dict[str, list[str]]:
    """Write `videos` surgeries of about `seconds` each, and `split.json`. Returns the split.

    Ids come from the dataset's default split, in its proportions. A folder that already holds this
    very phantom is left as it is, and one that holds anything else is refused.
    """
    source, folder = source_class(dataset), Path(folder).expanduser()
    write_surgery = FORMATS[source.name][1]
    split = _choose_ids(next(iter(source.splits.values())) or _CUSTOM_SPLIT, videos)
    if not (SHORTEST_SECONDS <= seconds <= 86400 and 16 <= height <= 2160 and seed >= 0):
        raise UserError(
            f"A phantom needs seconds from {SHORTEST_SECONDS} to 86400, a height from 16 to 2160, "
            "and a seed from 0."
        )
    settings = {
        "dataset": source.name,
        "drawing": DRAWING_VERSION,
        "videos": videos,
        "seed": seed,
        "seconds": seconds,
        "height": height,
        "cues": cues,
        "mp4": mp4,
    }
    if source.name == "custom":
        # Tells this split.json from one that the user has edited, which is the default split.
        settings["split"] = split
    if (folder / "phantom.json").is_file() and read_json(folder / "phantom.json") == settings:
        return split
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Name a new folder, or delete this one.")

    def write(root: Path, video_id: str) -> None:
        scene = draw_scene(source.name, video_id, seconds, height, seed=seed, cues=cues)
        write_surgery(root, video_id, scene, series=series_of(settings), mp4=mp4)

    ids = [video_id for subset in split.values() for video_id in subset]
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Built beside its place and then moved in, so that a killed run leaves no half dataset.
    with tempfile.TemporaryDirectory(prefix=".phantom-", dir=folder.parent) as scratch:
        root = Path(scratch, "dataset")
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            done = pool.map(write, [root] * len(ids), ids)
            list(tqdm(done, total=len(ids), desc="Drawing phantoms", unit="video", disable=None))
        if source.name in _FINISHERS:
            _FINISHERS[source.name](root, split)
        write_json(root / "split.json", split)
        write_json(root / "phantom.json", settings)
        folder.mkdir(exist_ok=True)
        for entry in sorted(root.iterdir(), key=lambda entry: entry.name == "phantom.json"):
            shutil.move(entry, folder)
    return split


def draw_scene(
    dataset: str, video_id: str, seconds: int, height: int, *, seed: int = 0, cues: bool = True
) -> Scene:
    """The same surgery at any height."""
    rng = np.random.default_rng([seed, *video_id.encode()])
    script = FORMATS[dataset][0](rng, round(seconds * rng.uniform(0.8, 1.2)))
    # H.264 needs even sides.
    return Scene(script, rng, width=round(height * 8 / 9) * 2, height=height // 2 * 2, cues=cues)


def _choose_ids(split: Mapping[str, Sequence[str]], count: int) -> dict[str, list[str]]:
    total = sum(map(len, split.values()))
    if not len(split) <= count <= total:
        raise UserError(f"This phantom can have {len(split)} to {total} videos, not {count}.")
    # Two where there are enough, so that each centre of MultiBypass140 has one.
    least = 2 if total > 100 and count >= 6 else 1
    sizes = {subset: max(count * len(ids) // total, least) for subset, ids in split.items()}
    sizes["train"] += count - sum(sizes.values())
    for subset, following in (("train", "test"), ("test", "val")):
        excess = max(sizes[subset] - len(split[subset]), 0)
        sizes[subset], sizes[following] = sizes[subset] - excess, sizes[following] + excess
    return {subset: list(ids[: sizes[subset]]) for subset, ids in split.items()}
