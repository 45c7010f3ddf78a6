"""A stage's config, made from its own file and from the config that needs it."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.config.files import apply_options
from mmsurg.config.methods import load_config
from mmsurg.config.validation import require_type
from mmsurg.dotted import MISSING, flatten, lookup
from mmsurg.errors import UserError, listing
from mmsurg.models.surgfutr.published import has_published_state
from mmsurg.sources.layout import child

_STAGE_KEYS: dict[str, Any] = {"config": str, "checkpoint": str | None, "options": Mapping | None}
_STAGE_KEYS |= {"hand_down": list[str], "replaced_by": list[str]}
# How a run is launched and watched. Every stage follows the config that needs it in these.
_LAUNCH_SETTINGS = (
    *("launcher", "env_cfg", "stages_dir", "log_level", "auto_scale_lr.enable", "data.cache"),
    *("optim_wrapper.dtype", "optim_wrapper.loss_scale", "default_hooks.checkpoint.minutes"),
    "default_hooks.checkpoint.time_share",
)
# Weights mean something else under the other value of these.
_MUST_AGREE = ("model.published_state", "data.crop_borders")
# A stage on the same dataset must use the same videos, or it could train on the test set.
_SAME_DATA = [
    f"{block}.{name}"
    for block in ("data", *(f"{loop}_dataloader.dataset" for loop in ("train", "val", "test")))
    for name in ("root", "split", "videos", "prefer")
]


def stages_of(cfg: Config) -> dict[str, Mapping[str, Any]]:
    """The config's stages, less those of which a `replaced_by` setting is given."""
    stages = cfg.get("stages") or {}
    for name, stage in stages.items():
        if not isinstance(stage, Mapping):
            raise UserError(
                f"stages.{name} must be a dict of settings, not {stage!r}. For a finished stage, "
                f"set stages.{name}.checkpoint=FILE. To train without stages, set stages=None."
            )
        if unknown := stage.keys() - _STAGE_KEYS:
            raise UserError(
                f"stages.{name} has no setting {listing(unknown)}. Put the stage's own settings "
                f"under options, as in stages.{name}.options.train_cfg.max_epochs=10."
            )
        for key, value in stage.items():
            require_type(f"stages.{name}.{key}", value, _STAGE_KEYS[key])
    return {
        name: stage
        for name, stage in stages.items()
        if not any(lookup(cfg, setting) for setting in stage.get("replaced_by", ()))
    }


def stage_config(cfg: Config, name: str) -> Config:
    """The stage's own config, with the handed-down settings and then its `options`."""
    stage = cfg.stages[name]
    if not (file := Path(stage.get("config") or "")).is_file():
        raise UserError(f"stages.{name} has no config file {file}. Give one, or drop the stage.")
    result, options = load_config(file), dict(flatten(stage.get("options") or {}))
    # Before a neck that is handed down replaces the one that says so.
    if has_published_state(result.get("model") or {}):
        result.model.published_state = True
    _hand_down(cfg, result, [*_LAUNCH_SETTINGS, *_MUST_AGREE, *stage.get("hand_down", ())])

    dataset, root = options.get("data.name", lookup(result, "data.name")), lookup(cfg, "data.root")
    if dataset == lookup(cfg, "data.name"):
        _hand_down(cfg, result, _SAME_DATA)
    elif root and dataset and not lookup(result, "data.root"):
        beside = child(Path(root).expanduser().absolute().parent, dataset)
        result.data.root = str(beside) if beside.is_dir() else None
    apply_options(result, options)
    if cfg.get("val_dataloader") is None:  # --no-validate
        result.val_dataloader = result.val_cfg = result.val_evaluator = None
    return result


def _hand_down(cfg: Config, stage: Config, names: list[str]) -> None:
    for name in names:
        # "a.b -> c" hands a setting down under another name.
        source, _, target = name.partition(" -> ")
        parent, _, key = (target or source).rpartition(".")
        value, holder = lookup(cfg, source, MISSING), lookup(stage, parent) if parent else stage
        if value is not MISSING and holder is not None:
            holder[key] = copy.deepcopy(value)
