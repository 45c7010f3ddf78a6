"""What a config's shared `data` block means for its datasets, and what they tell of the task."""

import copy
from typing import Any

from mmaction.registry import DATASETS
from mmengine import Config

from mmsurg.datasets import SurgeryDataset
from mmsurg.errors import UserError, listing
from mmsurg.models.interfaces import ClipRecognizer
from mmsurg.models.parts import class_of, parameters_of
from mmsurg.sources import Source, open_source, resolve_split
from mmsurg.tasks import Task


def loops_of(cfg: Config) -> list[str]:
    """Which of "train", "val" and "test" the config has."""
    if loops := [loop for loop in ("train", "val", "test") if cfg.get(f"{loop}_dataloader")]:
        return loops
    raise UserError(f"{cfg.filename} has no train_dataloader. Name a whole config.")


def dataset_settings(cfg: Config, loop: str | None = None) -> dict[str, Any]:
    """The dataset of `loop`, or of the first: its own settings over the `data` block."""
    loop = loop or loops_of(cfg)[0]
    settings = {**(cfg.get("data") or {}), **cfg[f"{loop}_dataloader"]["dataset"]}
    # The model says whether the future clip is read, so a forecaster's test never opens it.
    if issubclass(model := class_of(cfg.get("model")), ClipRecognizer):
        needs_future = model.trains_on_future if loop == "train" else model.predicts_from_future
        settings.setdefault("future", needs_future)
    return copy.deepcopy(settings)


def dataset_class(settings: dict[str, Any]) -> type[SurgeryDataset]:
    if not issubclass(kind := class_of(settings, DATASETS), SurgeryDataset):
        raise UserError(f"SurgRunner needs one of mmsurg's datasets, not {settings.get('type')}.")
    return kind


def source_of(settings: dict[str, Any]) -> Source:
    return open_source(settings["name"], settings.get("root"))


def task_of(cfg: Config) -> Task:
    """The config's task and classes, without opening any video."""
    settings = dataset_settings(cfg)
    return dataset_class(settings).task_for(source_of(settings), settings)


def loops_with_videos(cfg: Config) -> list[str]:
    """The config's loops, less a test loop with no videos: training does not need one."""
    loops = loops_of(cfg)
    if "test" in loops:
        settings = dataset_settings(cfg, "test")
        if resolve_split(source_of(settings), settings.get("split")).get(settings["subset"]) == []:
            loops.remove("test")
    return loops


def open_dataset(cfg: Config, loop: str, **overrides: Any) -> SurgeryDataset:
    """Build the dataset of `loop`. Its labels are read and checked; no frame is cached yet."""
    settings = dataset_settings(cfg, loop) | overrides
    known = parameters_of(dataset_class(settings))
    if unknown := settings.keys() - known.keys() - {"type"}:
        raise UserError(f"data has no option {listing(unknown)}. Use {listing(known, 20)}.")
    return DATASETS.build(settings | {"lazy_init": True})
