"""From a config as people write it to one that needs no further interpretation."""

import copy
from pathlib import Path

from mmaction.registry import DATA_SAMPLERS
from mmengine import Config
from mmengine.dataset import DefaultSampler
from mmengine.dist import get_world_size

from mmsurg.config.data import dataset_settings, loops_of
from mmsurg.config.encoder import with_encoder
from mmsurg.config.methods import with_method
from mmsurg.config.model import choose_state, encoder_preprocessing, resolve_model
from mmsurg.config.stages import stage_config, stages_of
from mmsurg.config.validation import require_types
from mmsurg.dotted import lookup
from mmsurg.errors import UserError
from mmsurg.models.parts import class_of

# The seed is fixed, so that the same command finds its finished stages again.
_RANDOMNESS = {"seed": 0, "diff_rank_seed": False, "deterministic": False}
# These have done their work once a config is resolved.
_USED_UP = (
    *("data", "method", "method_name", "method_by_default", "methods", "methods_dir"),
    *("pretrain_on", "title", "saw_unlabelled", "encoder"),
)


def resolve(cfg: Config, *, stages: bool = True) -> Config:
    """A plain mmengine config, which can be dumped and run again. `cfg` is left as it is.

    The method, the encoder, the `data` block, the task, the global batch and the seed are written
    out. Each stage becomes `dict(checkpoint=FILE)`, or `dict(config=...)` with its whole resolved
    config. With `stages=False` they are dropped, as for testing.
    """
    cfg = with_encoder(with_method(copy.deepcopy(cfg)))
    require_types(cfg)
    if cfg.get("resolved"):
        stages_hold = {key for stage in cfg.stages.values() for key in stage}
        of_loader = (lookup(cfg, f"train_dataloader.{k}") for k in ("global_batch_size", "augment"))
        is_edited = any(of_loader) or "options" in stages_hold
        if is_edited or not {*cfg}.isdisjoint(_USED_UP):
            raise UserError(
                f"{cfg.filename} is resolved, so its datasets, batch size, model and stages each "
                "hold their own settings. Change those, or give the option to the original config."
            )
        return cfg

    cfg.work_dir, cfg.stages_dir = work_dir_of(cfg), cfg.get("stages_dir") or "work_dirs/stages"
    chosen = {k: value for k, value in (cfg.get("randomness") or {}).items() if value is not None}
    cfg.randomness = _RANDOMNESS | chosen
    if lookup(cfg, "data.size", 0) is None:
        cfg.data.size = encoder_preprocessing(cfg.model).size
    choose_state(cfg)
    cfg.stages = {
        name: {"checkpoint": str(stage["checkpoint"])}
        if stage.get("checkpoint")
        else {"config": resolve(stage_config(cfg, name)).to_dict()}
        for name, stage in (stages_of(cfg) if stages else {}).items()
    }
    for loop in loops_of(cfg):
        cfg[f"{loop}_dataloader"]["dataset"] = dataset_settings(cfg, loop)
    resolve_model(cfg)
    if cfg.get("train_dataloader"):
        _resolve_batch(cfg.train_dataloader)
        _resolve_augment(cfg.train_dataloader)
    settings = {k: v for k, v in cfg.to_dict().items() if k not in _USED_UP and v is not None}
    return Config(settings | {"resolved": True}, filename=cfg.filename)


def work_dir_of(cfg: Config) -> str:
    """By default `work_dirs/<family>/<config>`. A task's methods and protocols keep apart."""
    path, method = Path(cfg.filename or "run").absolute(), cfg.get("method_name")
    parts = [path.stem, method if method != cfg.get("method_by_default") else None]
    parts.append("published" if lookup(cfg, "data.protocol") == "published" else None)
    default = Path("work_dirs", path.parent.name, "-".join(filter(None, parts)))
    return str(Path(cfg.get("work_dir") or default).expanduser())


def _resolve_augment(loader: dict) -> None:
    """`augment` stands for a `SequenceAugment` straight after the frames are read."""
    if not loader.pop("augment", False):
        return
    steps = list(loader["dataset"].get("pipeline", ()))
    kinds = [lookup(step, "type") for step in steps]
    if "LoadClipFrames" not in kinds:
        raise UserError(
            "train_dataloader.augment needs a pipeline with LoadClipFrames. For a model that "
            "trains on features, set stages.encoder.options.train_dataloader.augment=True."
        )
    steps.insert(kinds.index("LoadClipFrames") + 1, {"type": "SequenceAugment"})
    loader["dataset"]["pipeline"] = steps


def _resolve_batch(loader: dict) -> None:
    """With `GlobalBatchSampler`, `batch_size` counts the samples of all processes together."""
    total = loader.pop("global_batch_size", None)
    if loader.get("batch_size") is not None:
        total = loader["batch_size"] * get_world_size()
    elif total is None:
        return
    is_plain = issubclass(class_of(loader.get("sampler"), DATA_SAMPLERS), DefaultSampler)
    if is_plain and not loader.get("batch_sampler"):
        loader.update(batch_size=total, batch_sampler={"type": "GlobalBatchSampler"})
    elif not loader.get("batch_size"):
        raise UserError(
            "This sampler cannot share a global batch. Set train_dataloader.batch_size."
        )
