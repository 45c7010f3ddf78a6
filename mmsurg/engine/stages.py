"""Stages: a config that needs another's result names it, and what is missing is made first."""

import copy
import gc
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mmaction.registry import RUNNERS
from mmengine import Config
from mmengine.logging import print_log

from mmsurg.engine.checkpoints import Checkpoint, read_on_main
from mmsurg.engine.methods import with_method
from mmsurg.engine.nesting import nested_run
from mmsurg.engine.ranks import holding, on_main
from mmsurg.engine.run_folder import RunFolder
from mmsurg.engine.run_key import run_key
from mmsurg.engine.settings import MISSING, flatten, lookup, open_dataset, read_config
from mmsurg.errors import UserError, listing
from mmsurg.files import copy_file
from mmsurg.models.weights import local_copy
from mmsurg.upstream.stock_arguments import default_work_dir

DEFAULT_STAGES_DIR = "work_dirs/stages"
_STAGE_KEYS = ("config", "hand_down", "options", "checkpoint", "replaced_by")
# How a run is launched and watched. Every stage follows its user in these.
_LAUNCH_SETTINGS = (
    *("launcher", "env_cfg", "stages_dir", "optim_wrapper.loss_scale", "auto_scale_lr.enable"),
    *("log_level", "default_hooks.progress", "default_hooks.checkpoint.minutes"),
)


def stages_of(cfg: Config) -> dict[str, Mapping[str, Any]]:
    """The config's stages, less those of which a `replaced_by` setting is given."""
    return {
        name: stage
        for name, stage in (cfg.get("stages") or {}).items()
        if not any(lookup(cfg, setting, None) for setting in stage.get("replaced_by", ()))
    }


def stages_dir(cfg: Config) -> Path:
    return Path(cfg.get("stages_dir") or DEFAULT_STAGES_DIR).expanduser()


def ensure_stages(cfg: Config) -> dict[str, Checkpoint]:
    """The checkpoint of each of the config's stages, training those that are missing."""
    return {name: read_on_main(_ensure(cfg, name)) for name in stages_of(cfg)}


def stages_of_resumed_run(cfg: Config, resumed: Checkpoint) -> dict[str, Checkpoint]:
    """The stages that the run started with, whatever the config would choose now."""
    remembered = on_main(RunFolder(resumed.path.parent).stage_paths)
    stages = {}
    for name, digest in (resumed.record or {}).get("stages", {}).items():
        given = lookup(cfg, f"stages.{name}.checkpoint", None)
        path = on_main(partial(local_copy, given)) if given else remembered.get(name)
        stage = read_on_main(path) if path and on_main(path.is_file) else None
        if stage is None or stage.digest != digest:
            raise UserError(
                f"{resumed.path} was trained with another {name} than {path or 'any found'}, or "
                f"that file is gone. Give the original as stages.{name}.checkpoint=FILE, or "
                "start again without --resume."
            )
        _log(f"Stage {name}: keeping {path}, which the resumed run started with.")
        stages[name] = stage
    return stages


def stage_config(cfg: Config, name: str) -> Config:
    """The stage's own config, with the handed-down settings and then its `options`."""
    stage = cfg.stages[name]
    file = Path(stage.get("config") or "")
    if not file.is_file():
        raise UserError(f"{file}: no such config. Correct stages.{name}.config.")
    child = with_method(read_config(file))
    for dotted in (*_LAUNCH_SETTINGS, *stage.get("hand_down", ())):
        # "a.b -> c" hands a setting down under another name.
        own, _, theirs = dotted.partition(" -> ")
        value = lookup(cfg, own)
        *parents, key = (theirs or own).split(".")
        holder = lookup(child, ".".join(parents)) if parents else child
        if value is not MISSING and holder not in (None, MISSING):
            holder[key] = copy.deepcopy(value)
    child.merge_from_dict(dict(flatten(stage.get("options") or {})))
    if cfg.get("val_dataloader") is None:  # --no-validate
        child.val_dataloader = child.val_cfg = child.val_evaluator = None
    return child


def _ensure(cfg: Config, name: str) -> Path:
    stage: Mapping[str, Any] = cfg.stages[name]
    if unknown := stage.keys() - _STAGE_KEYS:
        raise UserError(
            f"stages.{name} has no setting {listing(unknown)}. Put the stage's own settings under "
            f"options, as in stages.{name}.options.train_cfg.max_epochs=10."
        )
    if stage.get("checkpoint"):
        _log(f"Stage {name}: using the given checkpoint {stage['checkpoint']}.")
        return on_main(lambda: local_copy(stage["checkpoint"]))

    return ensure_run(f"Stage {name}", stage_config(cfg, name), stages_dir(cfg))


def ensure_run(title: str, cfg: Config, root: Path) -> Path:
    """The result of training `cfg` in a folder of `root` that is named by its key."""
    cfg = copy.deepcopy(cfg)
    parents = ensure_stages(cfg)
    for parent, checkpoint in parents.items():
        cfg.stages[parent]["checkpoint"] = str(checkpoint.path)
    loops = [loop for loop in ("train", "val") if cfg.get(f"{loop}_dataloader")]
    key = on_main(lambda: run_key(cfg, [open_dataset(cfg, loop) for loop in loops], parents))
    # Another config file may have come to the same settings.
    named = root / f"{Path(cfg.filename).stem}-{key}"
    folder = RunFolder(on_main(lambda: min(root.glob(f"*-{key}"), default=named)))

    result = on_main(lambda: folder.result(key))
    if result is None:
        with holding(folder.path / "stage.lock"):
            result = on_main(lambda: folder.result(key) or _adopt(cfg, folder, key))
            if result is None:
                return _train(title, cfg, folder, key)
    _log(f"{title}: reusing the finished {result}.")
    return result


def _adopt(child: Config, folder: RunFolder, key: str) -> Path | None:
    """Copy the result of the same run, if the user has already started it by hand."""
    try:
        result = RunFolder(default_work_dir(child)).result(key)
    except UserError:
        return None
    if result is not None:
        copy_file(result, folder.path / result.name)
        folder.mark_finished(key, folder.path / result.name)
    return folder.result(key)


def _train(title: str, child: Config, folder: RunFolder, key: str) -> Path:
    child.work_dir, child.stage_key = str(folder.path), key
    if unfinished := on_main(folder.latest):
        child.resume, child.load_from = True, str(unfinished)
    _log(f"{title}: {'resuming' if unfinished else 'training'} it first, in {folder.path}.")
    with nested_run():
        RUNNERS.build(child).train()
    # A runner is full of reference cycles, and holds GPU memory.
    gc.collect()
    result = on_main(lambda: folder.result(key))
    if result is None:
        raise UserError(f"{title} saved nothing. Give it default_hooks.checkpoint.")
    _log(f"{title}: finished, with the result {result}.")
    return result


def _log(message: str) -> None:
    print_log(message, logger="current")
