"""What the parts of the demo share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.config import load_config, shipped_configs
from mmsurg.phantom import write_phantom


def phantom_config(
    method: str,
    dataset: str,
    folder: Path,
    phantom: Mapping[str, Any],
    options: Mapping[str, Any] | None = None,
) -> Config:
    """Draw the phantom, and load its config from `demo/` with every path inside `folder`."""
    root = folder / "data" / dataset
    write_phantom(dataset, root, **phantom)
    places = {
        "data.root": str(root),
        "data.cache": str(folder / "cache"),
        "work_dir": str(folder / f"{method}_{dataset}"),
        "stages_dir": str(folder / "stages"),
    }
    file = shipped_configs() / "demo" / f"{method}_{dataset}.py"
    return load_config(file, places | dict(options or {}))
