"""Bringing a model together with its data, first weights and stages, refusing what does not fit."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmaction.registry import MODELS
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import broadcast
from mmengine.logging import print_log
from mmengine.runner import set_random_seed
from torch import nn

from mmsurg.checkpoints import Checkpoint, read_record
from mmsurg.checkpoints.features import require_features
from mmsurg.checkpoints.leaks import leave_out_seen
from mmsurg.config import open_dataset
from mmsurg.config.data import dataset_class, dataset_settings
from mmsurg.config.validation import naming_unknown_settings
from mmsurg.datasets import SurgeryDataset, SurgicalSequenceDataset
from mmsurg.datasets.feature_files import ABOUT_FILE, FeatureFile, read_about
from mmsurg.distributed.ranks import on_main, wait_for_all
from mmsurg.dotted import flatten, lookup
from mmsurg.errors import UserError
from mmsurg.models.feature_extractor import FeatureExtractor
from mmsurg.models.interfaces import Initialisable, Recognizer
from mmsurg.models.weights import is_url
from mmsurg.upstream.wiped_timm_weights import protect_timm_weights

Datasets = Mapping[str, SurgeryDataset]


def build_model(cfg: Config) -> nn.Module:
    """On its device, from the config's seed. No weight file is loaded yet."""
    set_random_seed(**cfg.randomness)
    with naming_unknown_settings():
        return MODELS.build(cfg.model.to_dict()).to(get_device())


def open_for_model(cfg: Config, loop: str, trained: Checkpoint | None) -> SurgeryDataset:
    """The dataset of `loop`, for a model that is new or was `trained` already."""
    settings, record = dataset_settings(cfg, loop), (trained and trained.record) or {}
    sampling = record.get("sampling", {}) if dataset_class(settings).has_clips else {}
    # A model goes on seeing frames spaced as in its training, though videos have turned up.
    from_images = sampling and "video" not in sampling and not settings.get("one_frame_a_second")
    dataset = open_dataset(cfg, loop, **({"prefer": "images"} if from_images else {}))
    if trained:
        trained.require_crop(dataset)
    spacings = [kind["offsets"] for kind in sampling.values()]
    if spacings and "images" in dataset.picture_kinds and dataset.offsets("images") not in spacings:
        warn("The model was trained on video, but some frames are 1 fps images.")
    if folder := dataset.feature_folder:
        for file in map(dataset.inputs_of, dataset.surgeries):
            if isinstance(file, FeatureFile):
                file.require_channels(cfg.model.cls_head.in_channels)
        if record.get("features"):
            require_features(record["features"], dataset, folder)
        elif record:
            warn(f"The checkpoint does not record its features. Make sure that {folder} has them.")
        if about := read_about(folder):
            leave_out_seen(about, ABOUT_FILE, [dataset])
    return dataset


def weight_sources(cfg: Config) -> list[str]:
    """The files and URLs that the model's parts take their first weights from."""
    return [
        value
        for name, value in flatten(cfg.model)
        if name.endswith(("pretrained", "init_cfg.checkpoint"))
        and isinstance(value, str)
        and (is_url(value) or Path(value).expanduser().is_file())
    ]


def set_first_weights(
    cfg: Config, model: nn.Module, start: Checkpoint | None, datasets: Datasets
) -> list[dict[str, Any]]:
    """Load `start` or initialise the model. Returns the records of what the run builds on."""
    if start:
        start.require_classes(datasets["train"].task["classes"])
        start.load_into(model)
        records = {start.path.name: start.record}
    else:
        protect_timm_weights(model)
        if isinstance(model, Initialisable):
            on_main(model.init_weights)
        for tensor in model.state_dict().values():
            broadcast(tensor)
        records = on_main(lambda: {Path(f).name: read_record(f) for f in weight_sources(cfg)})
    for name, record in records.items():
        if record:
            leave_out_seen(record, name, datasets.values())
    folder = datasets["train"].feature_folder
    return list(filter(None, [*records.values(), read_about(folder) if folder else None]))


def load_stage(cfg: Config, model: nn.Module, name: str, stage: Checkpoint, data: Datasets) -> None:
    if not isinstance(model, Recognizer):
        raise UserError(f"A {type(model).__name__} cannot use stages.{name}. Remove that stage.")
    if model.stage_shares_task:
        stage.require_classes(data["train"].task["classes"])
        stage.require_sampling(data["train"])
    stage.require_model(cfg.model, only=model.stage_settings)
    stage.require_crop(data["train"])
    trained, record = stage.build_model(), stage.require_record()
    leave_out_seen(record, stage.path.name, data.values())
    # With data.one_frame_a_second, it saw even videos as images.
    saw_video = any(offset % 1 for offset in lookup(record, "sampling.video.offsets", ()))
    try:
        model.load_stage(trained, saw_video=saw_video)
        if not cfg.get("load_from"):
            model.init_from_stage(trained)
    except UserError as error:
        raise UserError(
            f"{stage.path} does not fit as the {name}: {str(error).split('. ')[0]}. Give this "
            f"config the settings of stages.{name}, or that stage this config's."
        ) from error


def fill_caches(cfg: Config, model: nn.Module, dataset: SurgeryDataset) -> None:
    """Extract the dataset's features, or cache its frames."""
    if isinstance(dataset, SurgicalSequenceDataset) and dataset.needs_encoder:
        extractor = FeatureExtractor(model, lookup(cfg, "optim_wrapper.dtype"))
        if count := dataset.use_encoder(extractor):
            print_log(
                f"{dataset.subset}: extracted {count} features in {extractor.dtype}.", "current"
            )
    dataset.full_init()
    wait_for_all()


def warn(text: str) -> None:
    print_log(text, "current", logging.WARNING)
