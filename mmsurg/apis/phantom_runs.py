"""What the parts of the demo share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.apis.configs import load_config, shipped_configs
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


def score_table(task: str, rows: Mapping[str, Mapping[str, float]], columns: Sequence[str]) -> str:
    title = f"{task}, on held-out phantoms"
    width = max(map(len, [title, *rows]))
    lines = [f"{title:{width}}  {'  '.join(f'{column:>5}' for column in columns)}"]
    for name, scores in rows.items():
        cells = (f"{scores[column]:{max(len(column), 5)}.1f}" for column in columns)
        lines.append(f"{name:{width}}  {'  '.join(cells)}")
    return "\n".join(lines)
