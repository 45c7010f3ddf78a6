"""Finding, reading and copying configs."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.dotted import flatten, lookup
from mmsurg.errors import UserError, listing
from mmsurg.files import atomic_path


def shipped_configs() -> Path:
    """The folder of configs: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def read_config(file: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """The file as it is written, with `options` but without its method."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"{path}: no such config. `mmsurg configs DIR` copies the shipped ones.")
    try:
        return apply_options(Config.fromfile(path), options or {})
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}. Correct the config.") from error
    except (OSError, NameError, KeyError, TypeError) as error:
        raise UserError(f"{path}: {error}. Correct the config.") from error


def with_implied(options: Mapping[str, Any]) -> dict[str, Any]:
    """A global batch size that is given later replaces a per-process one, which would win."""
    names = dict(flatten(options))
    if "train_dataloader.global_batch_size" in names and "train_dataloader.batch_size" not in names:
        options = {**options, "train_dataloader.batch_size": None}
    return dict(options)


def apply_options(cfg: Config, options: Mapping[str, Any]) -> Config:
    try:
        # One by one, since mmengine would let `a=dict(...)` replace an earlier `a.b`.
        for name, value in copy.deepcopy(with_implied(options)).items():
            cfg.merge_from_dict({name: _replacing_text(value, lookup(cfg, name))})
    except (KeyError, TypeError) as error:
        raise UserError(f"{cfg.filename}: {error}. Correct its options.") from error
    return cfg


def _replacing_text(value: Any, before: Any) -> Any:
    """mmengine would not put a dict, such as a split, in the place of a file's name."""
    if not isinstance(value, dict) or "_delete_" in value:
        return value
    if isinstance(before, str):
        return value | {"_delete_": True}
    return {key: _replacing_text(item, lookup(before, str(key))) for key, item in value.items()}


def copy_configs(folder: str | Path) -> list[Path]:
    """Copy the shipped configs into `folder`. Nothing is written if that would lose an edit."""
    shipped = shipped_configs()
    copies = {
        Path(folder).expanduser() / file.relative_to(shipped): file.read_bytes()
        for file in sorted(shipped.rglob("*.py"))
    }
    if edited := [file for file in copies if file.exists() and file.read_bytes() != copies[file]]:
        raise UserError(f"Copying would overwrite {listing(edited)}. Name another folder.")
    for file, text in copies.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(file) as partial:
            partial.write_bytes(text)
    return list(copies)
