"""Doing ahead of a run all that needs a network, or only a CPU."""

from collections.abc import Iterator

from mmengine import Config, DefaultScope

from mmsurg.engine import open_dataset
from mmsurg.engine.run_key import weight_sources
from mmsurg.engine.settings import lookup, loops_with_videos, model_settings
from mmsurg.engine.stages import stage_config, stages_of
from mmsurg.errors import UserError
from mmsurg.models.parts import build_part
from mmsurg.models.weights import is_url, local_copy


def prepare(cfg: Config, *, weights: bool = True) -> list[str]:
    """Fill the frame cache and fetch the first weights, for a config and its stages."""
    if "train_dataloader" not in cfg:
        raise UserError(f"{cfg.filename} has no train_dataloader. Name a whole config.")
    runs, lines = list(_with_stages("", cfg)), []
    for name, run in runs:
        for data in [open_dataset(run, loop) for loop in loops_with_videos(run)]:
            lines.append(f"{name}{data.describe()}; {data.fill_cache()} frames added")
    for name, run in runs if weights else ():
        try:
            lines += [f"{name}weights: {source} is at hand" for source in _fetch_weights(run)]
        except UserError as error:
            raise UserError(f"The frames are cached, but: {error}") from error
    return lines


def _with_stages(name: str, cfg: Config) -> Iterator[tuple[str, Config]]:
    # Stages first: a teacher needs more frames than its student, which then needs no second pass.
    for own, stage in stages_of(cfg).items():
        if not stage.get("checkpoint"):
            yield from _with_stages(f"{name}{own} ", stage_config(cfg, own))
    yield name, cfg


def _fetch_weights(cfg: Config) -> Iterator[str]:
    given = (stage.get("checkpoint") for stage in stages_of(cfg).values())
    start = [cfg.load_from] if cfg.get("load_from") else weight_sources(cfg).values()
    for source in (str(place) for place in (*given, *start) if is_url(str(place))):
        local_copy(source)
        yield source
    model = model_settings(cfg)
    if lookup(model, "backbone.pretrained", None) and not (
        model.get("from_stage") or cfg.get("load_from")
    ):
        # A backbone may know where its weights are, and loading them shows that they fit.
        with DefaultScope.overwrite_default_scope("mmaction"):
            build_part(model["backbone"], size=model.get("size", 224)).init_weights()
        if model["backbone"]["pretrained"] is True:
            yield model["backbone"].get("model_name", model["backbone"]["type"])
