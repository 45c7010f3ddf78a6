"""Putting a method's config together with a task's.

A task's config names its `method`, which brings the model and any pretraining stage. The
method's settings win over those in the task's file, and the user's options win over both.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.config.files import read_config
from mmsurg.dotted import MISSING, flatten, is_under, lookup
from mmsurg.errors import UserError, listing

PRETRAINING = "pretraining"


def load_config(file: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config with its method, and apply `options`, which are named as in --cfg-options."""
    return with_method(read_config(file, options), options)


def method_file(name: str, folder: str | Path) -> Path:
    """`name` is a shipped method, or a config file."""
    for file in (Path(folder, f"{name.lower()}.py"), Path(name).expanduser()):
        if file.is_file():
            return file
    shipped = sorted(file.stem for file in Path(folder).glob("[!_]*.py"))
    raise UserError(f"The method {name!r} is neither a file nor one of {listing(shipped, 20)}.")


def with_method(cfg: Config, options: Mapping[str, Any] | None = None) -> Config:
    """The config with its method filled in. One that has none, or has it already, is unchanged.

    `options` are those that `cfg` has been given. Any other difference from its file is one too.
    """
    if not cfg.get("method") or cfg.get("method_name"):
        return cfg
    file = method_file(str(cfg.method), cfg.methods_dir)
    merged, as_written = read_config(file), read_config(cfg.filename)
    if "model" not in merged:
        raise UserError(f"{file} has no model. See docs/sfpbench.md for what a method needs.")
    chosen = dict(flatten(options or {}))
    of_method = {
        name: value
        for name, value in flatten(merged.to_dict())
        if not is_under(name, *chosen)
        and lookup(cfg, name, MISSING) == lookup(as_written, name, MISSING) is not MISSING
    }
    for settings in (cfg.to_dict(), of_method, cfg.get("methods", {}).get(file.stem, {})):
        merged.merge_from_dict(settings, allow_list_keys=False)
    if stage := lookup(merged, f"stages.{PRETRAINING}"):
        if "config" not in stage:
            raise UserError(f"{file.stem} has no pretraining. Leave out stages.{PRETRAINING}.")
        dataset = stage.pop("dataset", None) or merged.pretrain_on
        stage["config"] = stage["config"].replace("{dataset}", dataset)
    return Config(merged.to_dict() | {"method_name": file.stem}, filename=cfg.filename)
