"""What a config's shared `data` block means for its datasets, loaders and model."""

import copy
import inspect
import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from mmaction.registry import DATASETS, MODELS
from mmengine import Config

from mmsurg.errors import UserError, listing
from mmsurg.sources import dataset_root, get_source, resolve_split

MISSING: Any = object()


def flatten(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted name, as --cfg-options spells it."""
    if isinstance(settings, Mapping):
        for key, value in settings.items():
            yield from flatten(value, f"{prefix}.{key}" if prefix else str(key))
    else:
        yield prefix, settings


def lookup(settings: Any, dotted: str, default: Any = MISSING) -> Any:
    for key in dotted.split("."):
        if not isinstance(settings, Mapping | Config) or key not in settings:
            return default
        settings = settings[key]
    return settings


def _model_class(cfg: Config) -> Any:
    kind = cfg.model["type"]
    return MODELS.get(kind) if isinstance(kind, str) else kind


def dataset_settings(cfg: Config, loop: str) -> dict[str, Any]:
    """The dataset of `loop` ("train", "val" or "test"): its own settings over the `data` block."""
    # The model says whether the future clip is read, so a forecaster's test never opens it.
    wish = "trains_on_future" if loop == "train" else "predicts_from_future"
    future = getattr(_model_class(cfg), wish, False)
    return {"future": future, **cfg.get("data", {}), **cfg[f"{loop}_dataloader"]["dataset"]}


def loops_with_videos(cfg: Config) -> list[str]:
    """The config's loops, less a test loop with no videos: training does not need one."""
    loops = [loop for loop in ("train", "val", "test") if cfg.get(f"{loop}_dataloader")]
    if "test" in loops:
        data = dataset_settings(cfg, "test")
        root = dataset_root(data["name"], data.get("root"))
        split = resolve_split(get_source(data["name"]), data.get("split"), root)
        if split.get(data["subset"]) == []:
            loops.remove("test")
    return loops


def open_dataset(cfg: Config, loop: str, **overrides: Any) -> Any:
    """Build the dataset of `loop`. Its labels are read and checked; no frame is cached yet."""
    settings = copy.deepcopy(dataset_settings(cfg, loop)) | overrides
    kind = DATASETS.get(settings["type"]) if isinstance(settings["type"], str) else settings["type"]
    known = inspect.signature(kind).parameters if kind else settings
    takes_any = any(
        getattr(p, "kind", None) is inspect.Parameter.VAR_KEYWORD for p in known.values()
    )
    if not takes_any and (unknown := settings.keys() - known.keys() - {"type"}):
        raise UserError(f"data has no option {listing(unknown)}. Use {listing(known, 20)}.")
    return DATASETS.build(settings | {"lazy_init": True})


def loader_settings(cfg: Config, loop: str, dataset: Any) -> dict[str, Any]:
    """The loader of `loop`, fitted to this machine. Results do not depend on these choices."""
    settings = dict(copy.deepcopy(cfg[f"{loop}_dataloader"]), dataset=dataset)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    spare = (cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1
    settings["num_workers"] = max(min(settings.get("num_workers", 0), spare), 0)
    settings.setdefault("persistent_workers", True)
    if settings["num_workers"] == 0:
        settings |= {"persistent_workers": False, "prefetch_factor": None}
    settings.setdefault("pin_memory", torch.cuda.is_available())
    return settings


def model_settings(cfg: Config) -> dict[str, Any]:
    """The model, told the clip's shape if it asks for it."""
    settings = copy.deepcopy(dict(cfg.model))
    if hasattr(_model_class(cfg), "predicts_from_future"):
        settings |= {key: cfg.data[key] for key in ("num_frames", "size") if key in cfg.data}
    return settings
