"""Per-second features for a config's videos, as `.npy` files."""

from functools import partial
from pathlib import Path
from typing import cast

from mmengine import Config
from mmengine.device import get_device
from torch import nn

from mmsurg.checkpoints import Checkpoint, read_on_main
from mmsurg.config import resolve
from mmsurg.config.data import dataset_class, dataset_settings, loops_with_videos, open_dataset
from mmsurg.datasets import SurgicalSequenceDataset
from mmsurg.datasets.feature_files import claim_folder, read_about, write_feature_file
from mmsurg.distributed.ranks import join_ranks, on_main
from mmsurg.dotted import lookup
from mmsurg.engine.setup import build_model, set_first_weights
from mmsurg.errors import UserError
from mmsurg.models.feature_extractor import FeatureExtractor
from mmsurg.output_folder import OutputFolder
from mmsurg.stages.training import Trainer


def extract(
    cfg: Config, checkpoint: str | Path | None = None, out: str | Path | None = None
) -> Path:
    """Write `<id>.npy` for each video of the config's split, and return their folder.

    Without a checkpoint, the config's encoder is found among the stages, or trained first.
    """
    if dataset_class(dataset_settings(cfg)).has_clips:
        raise UserError(f"{cfg.filename} is not a config for phases. Use one from hid_ssm/.")
    if dataset_settings(cfg).get("features"):
        raise UserError("data.features replaces the encoder. Leave it unset, and give --out.")
    join_ranks(cfg)
    cfg = resolve(cfg, stages=not checkpoint)
    model, records, saved = _encoder_of(cfg, checkpoint)
    digest = saved.digest if saved else ""
    encoder = FeatureExtractor(model, lookup(cfg, "optim_wrapper.dtype"))
    options = {"size": encoder.model.size, "frames_per_sample": None, "with_val": False}
    if saved:
        options["crop_borders"] = saved.shrink.crop_borders
    datasets = [open_dataset(cfg, loop, **options) for loop in loops_with_videos(cfg)]

    cropped = datasets[0].shrink.crop_borders
    path = out or Path(cfg.work_dir, f"features-{encoder.key[:12]}{'-cropped' if cropped else ''}")
    folder = OutputFolder(path, "extract", checkpoint=digest, is_from_0_3=_is_from_0_3)
    seen = {
        key: sorted({v for r in records for v in r[key]}) for key in ("trained_on", "chosen_on")
    }
    keys = encoder.describe(encoder.dtype, crop_borders=cropped)
    about = {**keys, "dtype": encoder.dtype, **seen}
    ids = [video_id for dataset in datasets for video_id in dataset.surgeries]
    on_main(lambda: claim_folder(folder, about | {"checkpoint": digest or None}, ids))
    for dataset in cast(list[SurgicalSequenceDataset], datasets):
        dataset.use_encoder(encoder)
        on_main(partial(_export, dataset, folder))
    return folder.path


def _is_from_0_3(file: Path, source: str) -> bool:
    about = read_about(file.parent)
    return about is not None and "weights" not in about


def _export(dataset: SurgicalSequenceDataset, folder: OutputFolder) -> None:
    for video_id, video in dataset.videos.items():
        if video.features:
            with folder.writing(f"{video_id}.npy") as file:
                write_feature_file(file, video.seconds, video.features.read())


def _encoder_of(
    cfg: Config, checkpoint: str | Path | None
) -> tuple[nn.Module, list[dict], Checkpoint | None]:
    """A model that holds the encoder, the records of its training, and any checkpoint of it."""
    if checkpoint := checkpoint or cfg.get("load_from"):
        saved = read_on_main(checkpoint)
    elif "encoder" in cfg.stages:
        saved = Trainer().stage(cfg, "encoder")
    elif cfg.model.get("freeze_backbone"):
        model, datasets = build_model(cfg), {"train": open_dataset(cfg, "train")}
        return model, set_first_weights(cfg, model, None, datasets), None
    else:
        saved = read_on_main(Trainer().ensure("Stage encoder", cfg, cfg.stages_dir))
    return saved.build_model().to(get_device()), [saved.require_record()], saved
