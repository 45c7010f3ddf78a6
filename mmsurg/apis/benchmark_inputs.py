"""What a benchmark cell's results depend on, so that stale ones are never reused."""

import json
import zlib
from functools import cache
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.engine.run_key import effective_settings
from mmsurg.engine.settings import lookup
from mmsurg.engine.stages import stage_config, stages_of
from mmsurg.files import digest_of, file_digest
from mmsurg.sources import open_source, read_surgeries, resolve_split
from mmsurg.sources.layout import visible


def cell_inputs(cfg: Config) -> list[Any]:
    """All that a cell's results depend on, but for its seed."""
    data, settings = cfg.data, effective_settings(cfg)
    settings.pop("randomness.seed", None)
    where = [data.get(key) for key in ("name", "root", "videos", "split", "protocol", "features")]
    inputs: list[Any] = [settings, data_digest(json.dumps(where, default=str))]
    inputs += [lookup(cfg, "test_dataloader.dataset", None), cfg.get("test_evaluator")]
    for name, stage in stages_of(cfg).items():
        given = stage.get("checkpoint")
        inputs.append(_file_digest(given) if given else cell_inputs(stage_config(cfg, name)))
    return [*inputs, _file_digest(cfg.get("given_checkpoint"))]


@cache
def data_digest(where: str) -> str:
    """Of the split, the labels, and the sizes of the pictures. Many cells share it."""
    name, root, videos, split, protocol, features = json.loads(where)
    source = open_source(name, root)
    subsets = resolve_split(source, split, protocol or "standard")
    surgeries = read_surgeries(source, [v for ids in subsets.values() for v in ids], videos)
    if features:
        files = sorted(Path(features).expanduser().glob("*.npy"))
        pictures: list[Any] = [file_digest(file) for file in files]
    else:
        places = (p for s in surgeries.values() for p in (s.video, s.images) if p and p.exists())
        pictures = [sum(f.stat().st_size for f in visible(p) or [p]) for p in places]
    labels = [zlib.crc32(t.tobytes()) for s in surgeries.values() for t in s.labels.values()]
    return digest_of([subsets, labels, pictures])


def _file_digest(location: str | None) -> str | None:
    is_file = location and Path(location).expanduser().is_file()
    return file_digest(Path(str(location)).expanduser()) if is_file else location
