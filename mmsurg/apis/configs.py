"""Finding, loading and copying configs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.engine.methods import with_method
from mmsurg.engine.settings import read_config
from mmsurg.errors import UserError, listing
from mmsurg.files import atomic_path


def shipped_configs() -> Path:
    """The folder of configs: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def load_config(file: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config and apply `options`, whose keys are dotted as in --cfg-options."""
    return with_method(read_config(file, options))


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
