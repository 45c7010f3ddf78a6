"""Bringing a model together with its data, first weights and stages, refusing what does not fit."""

from collections.abc import Mapping
from typing import Any

from mmengine import Config, MMLogger
from mmengine.dist import broadcast

from mmsurg.datasets import SurgeryDataset, SurgicalClipDataset, SurgicalSequenceDataset
from mmsurg.engine.checkpoints import Checkpoint, feature_ancestors
from mmsurg.engine.ranks import on_main
from mmsurg.engine.run_key import weight_sources
from mmsurg.engine.settings import dataset_class, lookup, model_settings, open_dataset
from mmsurg.errors import UserError
from mmsurg.upstream.wiped_timm_weights import protect_timm_weights

Datasets = Mapping[str, SurgeryDataset]


def open_for_model(
    cfg: Config, loop: str, model: Any, trained: Checkpoint | None
) -> SurgeryDataset:
    """The dataset of `loop`, for a model that is new or was `trained` already."""
    has_clips = issubclass(dataset_class(cfg, loop) or object, SurgicalClipDataset)
    sampling = trained.record["sampling"] if has_clips and trained and trained.record else None
    # A model goes on seeing frames spaced as in its training, though videos have turned up.
    from_images = sampling is not None and "video" not in sampling
    is_spaced_alike = lookup(cfg, "data.one_frame_a_second", False)
    forced = {"prefer": "images"} if from_images and not is_spaced_alike else {}
    dataset = open_dataset(cfg, loop, **forced)
    logger = MMLogger.get_current_instance()
    logger.info(dataset.describe())
    if sampling and "images" in dataset.picture_kinds:
        spacings = [kind["offsets"] for kind in sampling.values()]
        if dataset.offsets("images") not in spacings:
            logger.warning("The model was trained on video, but some frames are 1 fps images.")
    count = len(dataset.metainfo["classes"])
    if getattr(getattr(model, "cls_head", None), "num_classes", count) != count:
        raise UserError(
            f"{cfg.filename}: the data has {count} classes. Set model.cls_head.num_classes={count}."
        )
    if isinstance(dataset, SurgicalSequenceDataset):
        dataset.require_channels(model.cls_head.in_channels)
    for ancestor in feature_ancestors(dataset):
        ancestor.leave_out_seen(dataset)
    return dataset


def set_first_weights(
    cfg: Config, model: Any, start: Checkpoint | None, datasets: Datasets
) -> list[Checkpoint]:
    """Load `start` or initialise the model. Returns the checkpoints that the weights come from."""
    if start:
        start.require_classes(datasets["train"].classes)
        start.load_into(model)
        ancestors = [start]
    else:
        protect_timm_weights(model)
        on_main(model.init_weights)
        for tensor in model.state_dict().values():
            broadcast(tensor)
        sources = weight_sources(cfg).values()
        ancestors = on_main(lambda: [Checkpoint.read(file, foreign=True) for file in sources])
    for checkpoint in ancestors:
        checkpoint.leave_out_seen(*datasets.values())
    return ancestors + feature_ancestors(datasets["train"])


def require_resumable(cfg: Config, checkpoint: Checkpoint, train: SurgeryDataset) -> None:
    instead = "start from these weights with --cfg-options load_from=FILE."
    if checkpoint.record is None or "optimizer" not in checkpoint.contents:
        raise UserError(
            f"{checkpoint.path} holds no run to resume. Resume from an epoch_N.pth, or {instead}"
        )
    checkpoint.require_model(model_settings(cfg))
    if checkpoint.record["data"] != train.digest:
        raise UserError(
            f"{checkpoint.path} was trained on other clips, labels or pictures. Resume with its "
            f"own data options, or {instead}"
        )


def hand_over_stage(
    cfg: Config, model: Any, name: str, checkpoint: Checkpoint, datasets: Datasets
) -> None:
    if model.stage_shares_task:
        checkpoint.require_classes(datasets["train"].classes)
        checkpoint.require_sampling(datasets["train"])
    checkpoint.require_model(model_settings(cfg), only=model.stage_settings)
    checkpoint.leave_out_seen(*datasets.values())
    stage_model = checkpoint.build_model()
    try:
        model.use_stage(name, stage_model)
    except UserError as error:
        raise UserError(
            f"{checkpoint.path} does not fit as the {name}: {str(error).split('. ')[0]}. Give "
            f"this config the settings of stages.{name}, or that stage this config's."
        ) from error
