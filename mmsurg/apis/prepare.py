"""Doing ahead of a run all that needs a network, or only a CPU."""

from collections.abc import Iterator

from mmengine import Config, DefaultScope
from torch import nn

from mmsurg.config import resolve
from mmsurg.config.data import loops_with_videos, open_dataset
from mmsurg.dotted import lookup
from mmsurg.engine.setup import weight_sources
from mmsurg.errors import UserError
from mmsurg.models.interfaces import Initialisable
from mmsurg.models.parts import build_part
from mmsurg.models.weights import is_url, local_copy


def prepare(cfg: Config, *, weights: bool = True) -> list[str]:
    """Fill the frame cache and fetch the first weights, for a config and its stages."""
    runs, lines = list(_with_stages("", resolve(cfg))), []
    for name, run in runs:
        for data in [open_dataset(run, loop) for loop in loops_with_videos(run)]:
            lines.append(f"{name}{data.describe()}; {data.fill_cache()} frames added")
    try:
        if weights:
            lines += [f"{n}weights: {file} is at hand" for n, run in runs for file in _fetch(run)]
    except UserError as error:
        raise UserError(f"The frames are cached, but: {error}") from error
    return lines


def _with_stages(prefix: str, cfg: Config) -> Iterator[tuple[str, Config]]:
    # Stages first: a teacher needs more frames than its student, which then needs no second pass.
    for name, stage in cfg.stages.items():
        if not stage.get("checkpoint"):
            yield from _with_stages(f"{prefix}{name} ", Config(stage["config"].to_dict()))
    yield prefix, cfg


def _fetch(cfg: Config) -> Iterator[str]:
    given = (stage.get("checkpoint") for stage in cfg.stages.values())
    start = [cfg.load_from] if cfg.get("load_from") else weight_sources(cfg)
    for url in filter(is_url, map(str, (*given, *start))):
        local_copy(url)
        yield url
    if (pretrained := lookup(cfg.model, "backbone.pretrained")) and not cfg.get("load_from"):
        # A backbone may know where its weights are, and loading them shows that they fit.
        with DefaultScope.overwrite_default_scope("mmaction"):
            backbone = build_part(cfg.model.backbone, nn.Module, size=cfg.model.get("size", 224))
        if isinstance(backbone, Initialisable):
            backbone.init_weights()
        if pretrained is True:
            yield cfg.model.backbone.get("model_name", cfg.model.backbone.type)
