"""What a config's shared `data` block means for its datasets, loaders and model."""

import copy
import inspect
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import DATASETS, TASK_UTILS
from mmengine import Config

from mmsurg.datasets.feature_files import feature_channels
from mmsurg.datasets.sequence_dataset import sequence_task
from mmsurg.errors import UserError, listing
from mmsurg.models.heads.forecast import head_settings
from mmsurg.models.parts import class_of
from mmsurg.sources import open_source, resolve_split
from mmsurg.tasks import Setting

MISSING: Any = object()
# Fixed, so that the same command finds its finished stages again.
DEFAULT_SEED = 0


def read_config(file: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    path = Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"{path}: no such config. `mmsurg configs DIR` copies the shipped ones.")
    try:
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(copy.deepcopy(dict(options or {})))
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}. Correct the config.") from error
    except (OSError, NameError, KeyError, TypeError) as error:
        raise UserError(f"{path}: {error}. Correct the config or its options.") from error
    return cfg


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


def with_seed(cfg: Config, seed: int | None = None) -> Config:
    """A copy of the config whose seed is `seed`, or else its own, or else the default."""
    cfg, own = copy.deepcopy(cfg), lookup(cfg, "randomness.seed", None)
    seed = next(value for value in (seed, own, DEFAULT_SEED) if value is not None)
    cfg.randomness = dict(cfg.get("randomness") or {}, seed=seed)
    return cfg


def dataset_settings(cfg: Config, loop: str) -> dict[str, Any]:
    """The dataset of `loop` ("train", "val" or "test"): its own settings over the `data` block."""
    # The model says whether the future clip is read, so a forecaster's test never opens it.
    wish = "trains_on_future" if loop == "train" else "predicts_from_future"
    future = getattr(class_of(cfg.model), wish, None) if "model" in cfg else None
    settings = {**cfg.get("data", {}), **cfg[f"{loop}_dataloader"]["dataset"]}
    return settings if future is None else {"future": future, **settings}


def dataset_class(cfg: Config, loop: str) -> Any:
    return class_of(dataset_settings(cfg, loop), DATASETS)


def data_task(cfg: Config) -> dict[str, Any]:
    """The config's task and classes as a checkpoint records them, without opening any video."""
    data = dataset_settings(cfg, _loops(cfg)[0])
    source, track = open_source(data["name"], data.get("root")), data.get("track", "phase")
    task = {"track": track, "classes": source.track_classes(track)}
    if "clip_sampler" not in data:
        return task | sequence_task(source, track, data.get("horizons"))
    setting = Setting(track, source.classes, data.get("protocol", "standard"))
    return task | TASK_UTILS.build(dict(data["clip_sampler"])).task(setting)


def _loops(cfg: Config) -> list[str]:
    return [loop for loop in ("train", "val", "test") if cfg.get(f"{loop}_dataloader")]


def loops_with_videos(cfg: Config) -> list[str]:
    """The config's loops, less a test loop with no videos: training does not need one."""
    loops = _loops(cfg)
    if "test" in loops:
        data = dataset_settings(cfg, "test")
        split = resolve_split(open_source(data["name"], data.get("root")), data.get("split"))
        if split.get(data["subset"]) == []:
            loops.remove("test")
    return loops


def open_dataset(cfg: Config, loop: str, **overrides: Any) -> Any:
    """Build the dataset of `loop`. Its labels are read and checked; no frame is cached yet."""
    settings = copy.deepcopy(dataset_settings(cfg, loop)) | overrides
    kind = class_of(settings, DATASETS)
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
    # Slurm gives each task cores of its own, and torchrun does not.
    spare = (cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1
    settings["num_workers"] = max(min(settings.get("num_workers", 0), spare), 0)
    settings.setdefault("persistent_workers", True)
    if settings["num_workers"] == 0:
        settings |= {"persistent_workers": False, "prefetch_factor": None}
    settings.setdefault("pin_memory", torch.cuda.is_available())
    return settings


def model_settings(cfg: Config) -> dict[str, Any]:
    """The model, told what it asks to know of the data: its shape, task and channels."""
    settings = copy.deepcopy(dict(cfg.model))
    taken = inspect.signature(kind).parameters if (kind := class_of(settings)) else {}
    is_clip_model = hasattr(kind, "predicts_from_future")
    for key in ("num_frames", "size"):
        if key in cfg.get("data", {}) and (is_clip_model or key in taken):
            settings[key] = cfg.data[key]
    if "cls_head" in settings and "type" not in settings["cls_head"]:
        settings["cls_head"] = head_settings(data_task(cfg)) | dict(settings["cls_head"])
    if lookup(settings, "cls_head.num_classes") is None:
        settings["cls_head"]["num_classes"] = len(data_task(cfg)["classes"])
    if lookup(settings, "cls_head.num_steps") is None:
        task = data_task(cfg)
        settings["cls_head"] |= {"num_steps": len(task["steps"]), "horizons": task["horizons"]}
    if (features := lookup(cfg, "data.features", None)) and not is_clip_model:
        source = open_source(cfg.data["name"], cfg.data.get("root"))
        settings["backbone"] = None
        settings["cls_head"]["in_channels"] = feature_channels(Path(features).expanduser(), source)
    return settings
