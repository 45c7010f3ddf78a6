"""Per-second features for a config's videos, as `.npy` files."""

from pathlib import Path

from mmengine import Config
from mmengine.device import get_device

from mmsurg.datasets import SurgicalSequenceDataset
from mmsurg.datasets.feature_files import claim_folder, write_feature_file
from mmsurg.engine import Checkpoint, open_dataset
from mmsurg.engine.checkpoints import read_on_main
from mmsurg.engine.encoding import FrameEncoder
from mmsurg.engine.ranks import join_ranks, on_main
from mmsurg.engine.settings import dataset_class, lookup, loops_with_videos, with_seed
from mmsurg.engine.stages import ensure_run, ensure_stages, stages_dir, stages_of
from mmsurg.errors import UserError
from mmsurg.upstream.stock_arguments import default_work_dir


def extract(
    cfg: Config, checkpoint: str | Path | None = None, out: str | Path | None = None
) -> Path:
    """Write `<id>.npy` for each video of the config's split, and return their folder.

    Without a checkpoint, the config's encoder is found among the stages, or trained first.
    """
    if (
        not cfg.get("train_dataloader")
        or dataset_class(cfg, "train") is not SurgicalSequenceDataset
    ):
        raise UserError(f"{cfg.filename} is not a config for phases. Use one from hid_ssm/.")
    if lookup(cfg, "data.features", None):
        raise UserError("data.features replaces the encoder. Leave it unset, and give --out.")
    cfg = with_seed(cfg)
    join_ranks(cfg)
    saved = read_on_main(checkpoint) if checkpoint else _own_encoder(cfg)
    model = saved.build_model().to(get_device())
    encoder = FrameEncoder(model, lookup(cfg, "optim_wrapper.dtype", None))
    options = {"size": model.size, "frames_per_sample": None, "with_val": False}
    datasets = [open_dataset(cfg, loop, **options) for loop in loops_with_videos(cfg)]

    work_dir = Path(cfg.get("work_dir") or default_work_dir(cfg))
    folder = Path(out or work_dir / f"features-{encoder.key[:12]}").expanduser()
    seen = {key: (saved.record or {})[key] for key in ("trained_on", "chosen_on")}
    on_main(lambda: claim_folder(folder, {"encoder": encoder.key, "dtype": encoder.dtype, **seen}))
    for dataset in datasets:
        dataset.use_encoder(encoder)

    def export() -> None:
        for video_id, video in (item for dataset in datasets for item in dataset.videos.items()):
            write_feature_file(folder / f"{video_id}.npy", video.seconds, video.features.read())

    on_main(export)
    return folder


def _own_encoder(cfg: Config) -> Checkpoint:
    if "encoder" in stages_of(cfg):
        return ensure_stages(cfg)["encoder"]
    return read_on_main(ensure_run("Stage encoder", cfg, stages_dir(cfg)))
