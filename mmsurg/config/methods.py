"""Putting a method's config together with a task's.

A task's config names its `method`, which brings the model and any pretraining stage. The
method's settings win over those in the task's file, and the user's options win over both.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.config.encoder import with_encoder
from mmsurg.config.files import apply_options, read_config, with_implied
from mmsurg.dotted import MISSING, flatten, lookup
from mmsurg.errors import UserError, listing

PRETRAINING = "pretraining"


def load_config(file: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config with its method, and apply `options`, which are named as in --cfg-options."""
    return with_encoder(with_method(read_config(file, options), options))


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
    method, merged = with_encoder(read_config(file)).to_dict(), read_config(cfg.filename)
    if "model" not in method:
        raise UserError(f"{file} has no model. See docs/sfpbench.md for what a method needs.")
    changes = _changes(cfg.to_dict(), merged.to_dict())
    chosen = {name: lookup(cfg, name, MISSING) for name, _ in flatten(with_implied(options or {}))}
    chosen = {name: value for name, value in chosen.items() if value is not MISSING}
    for settings in (method, changes, chosen, cfg.get("methods", {}).get(file.stem, {})):
        apply_options(merged, settings)
    # Both may register parts.
    imports = [lookup(side, "custom_imports.imports", []) for side in (cfg, method)]
    modules = [name for names in imports for name in ([names] if isinstance(names, str) else names)]
    merged.custom_imports = {"imports": list(dict.fromkeys(modules))}
    if stage := lookup(merged, f"stages.{PRETRAINING}"):
        if "config" not in stage:
            raise UserError(f"{file.stem} has no pretraining. Leave out stages.{PRETRAINING}.")
        dataset = stage.pop("dataset", None) or merged.pretrain_on
        stage["config"] = stage["config"].replace("{dataset}", dataset)
    return Config(merged.to_dict() | {"method_name": file.stem}, filename=cfg.filename)


def _changes(settings: dict[str, Any], original: dict[str, Any]) -> dict[str, Any]:
    """What turns `original` into `settings` when it is merged in."""
    if original.keys() - settings.keys() - {"work_dir"}:
        return settings | {"_delete_": True}
    return {
        key: _changes(value, before)
        if isinstance(value, dict) and isinstance(before, dict)
        else value
        for key, value in settings.items()
        if value != (before := original.get(key, MISSING))
    }
