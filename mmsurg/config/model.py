"""Filling in the settings of a model that follow from its data and from its first weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.checkpoints import read_record
from mmsurg.config.data import dataset_class, dataset_settings, source_of, task_of
from mmsurg.config.validation import require_type
from mmsurg.datasets.feature_files import feature_channels
from mmsurg.distributed.ranks import on_main
from mmsurg.dotted import lookup
from mmsurg.errors import UserError
from mmsurg.models import FrameEncoder
from mmsurg.models.interfaces import Preprocessing, Recognizer
from mmsurg.models.parts import class_of, parameters_of
from mmsurg.models.surgfutr.published import has_published_state, has_state, use_published_state

_RGB = tuple[float, float, float]


def encoder_preprocessing(model: Mapping[str, Any]) -> Preprocessing:
    """What the backbone asks for. A stock one gets ImageNet's."""
    kind = class_of(model.get("backbone"))
    return (
        kind.preprocessing(model["backbone"]) if issubclass(kind, FrameEncoder) else Preprocessing()
    )


def choose_state(cfg: Config) -> None:
    """Set `model.published_state` where something asks for it, so that the stages follow."""
    chosen = lookup(cfg, "model.published_state")
    require_type("model.published_state", chosen, bool | None)
    if chosen is False and has_published_state(cfg.model):
        raise UserError(
            "model.published_state is False, but the neck's strength selects the published state. "
            f"Remove strength, temperature and threshold from {cfg.filename} and its options."
        )
    if chosen is not None:
        return
    if has_published_state(cfg.model) or lookup(cfg, "data.protocol") == "published":
        cfg.model.published_state = True
    elif cfg.get("load_from") and has_state(cfg.model) and (record := _trained_before(cfg)):
        cfg.model.published_state = has_published_state(record["model"])


def resolve_model(cfg: Config) -> None:
    """Fill in `cfg.model`. The config's datasets and stages must be resolved already."""
    model, data, task = cfg.model, dataset_settings(cfg), task_of(cfg)
    has_clips, head = dataset_class(data).has_clips, model.get("cls_head", {})
    facts: dict[str, Any] = {name: data[name] for name in ("num_frames", "size") if name in data}
    # On cached features the backbone cannot learn. On frames it does, unless it is frozen.
    is_frozen = not data.get("frames_per_sample") or bool(model.get("freeze_backbone"))
    facts |= {"task": task.name, "freeze_backbone": is_frozen}
    for name in sorted(facts.keys() & parameters_of(class_of(model))):
        if model.setdefault(name, facts[name]) != facts[name]:
            raise UserError(
                f"model.{name} follows from the data, as {facts[name]}. Leave it unset."
            )

    of_task = task.head_settings()
    taken = parameters_of(class_of(head)) if "type" in head else of_task
    head.update({k: value for k, value in of_task.items() if k in taken and head.get(k) is None})
    if head.get("num_classes", count := len(task.classes)) != count:
        raise UserError(
            f"{cfg.filename}: the data has {count} classes. Set model.cls_head.num_classes={count}."
        )
    if data.get("features") and not has_clips:
        model.backbone = None
        head["in_channels"] = feature_channels(Path(data["features"]).expanduser(), source_of(data))
    elif not model.get("backbone"):
        raise UserError("The model has no backbone. Set model.backbone, or give data.features.")

    # The stage has been handed these weights, and its result takes their place.
    if model.pop("from_stage", False) and cfg.stages and lookup(model, "backbone.pretrained"):
        model.backbone.pretrained = None
    # Unless the config has chosen, the model takes the state of its stage.
    published = model.pop("published_state", None)
    if published is None and has_state(model):
        published = has_published_state((_trained_before(cfg) or {}).get("model", {}))
    if published:
        use_published_state(model)
    preprocessor = model.get("data_preprocessor")
    if preprocessor and issubclass(class_of(model), Recognizer):
        known = {} if {"mean", "std"} <= preprocessor.keys() else _normalisation(cfg)
        for name in ("mean", "std"):
            if values := preprocessor.get(name, known.get(name)):
                require_type(
                    f"model.data_preprocessor.{name}",
                    tuple(values) if isinstance(values, list) else values,
                    _RGB,
                )
                preprocessor[name] = list(values)


def _trained_before(cfg: Config) -> Mapping[str, Any] | None:
    """The record, or the config, of the whole model that the run starts from."""
    stage: Mapping[str, Any] = {} if cfg.get("load_from") else next(iter(cfg.stages.values()), {})
    if trained := cfg.get("load_from") or stage.get("checkpoint"):
        return on_main(lambda: read_record(trained))
    return stage.get("config")


def _normalisation(cfg: Config) -> Mapping[str, Any]:
    """Weights that mmsurg has trained keep the values that they were trained with."""
    if not (record := _trained_before(cfg)):
        file = Path(str(lookup(cfg.model, "backbone.pretrained"))).expanduser()
        record = on_main(lambda: read_record(file) if file.is_file() else None)
    if record:
        return record["model"].get("data_preprocessor") or {}
    return encoder_preprocessing(cfg.model)._asdict()
