"""The frozen features that all folds share."""

from pathlib import Path
from typing import cast

from mmengine import Config, DefaultScope

from mmsurg.config import open_dataset
from mmsurg.datasets import SurgicalSequenceDataset
from mmsurg.datasets.feature_files import write_feature_file
from mmsurg.dotted import lookup
from mmsurg.engine.setup import build_model, set_first_weights
from mmsurg.errors import UserError, listing
from mmsurg.media import CachedFeatures
from mmsurg.models import PhaseRecognizer
from mmsurg.models.feature_extractor import FeatureExtractor


class FrozenFeatures:
    """Opens the videos and loads the encoder, if the features are not the user's own.

    Args:
        cfg: A resolved config that trains on all the videos.
    """

    def __init__(self, cfg: Config) -> None:
        self.dataset = cast(SurgicalSequenceDataset, open_dataset(cfg, "train"))
        with DefaultScope.overwrite_default_scope("mmaction"):
            self.model, self.encoder = cast(PhaseRecognizer, build_model(cfg)), None
        for record in set_first_weights(cfg, self.model, None, {"train": self.dataset}):
            known = {*record["trained_on"], *record["chosen_on"]}
            if seen := [v for v in self.dataset.videos if known & self.dataset.digests_of(v)]:
                raise UserError(
                    f"The encoder was trained or chosen on {listing(seen)}, so they cannot be held "
                    "out. Use an encoder, or features, that have not seen their labels."
                )
        if self.dataset.needs_encoder:
            self.encoder = FeatureExtractor(self.model, lookup(cfg, "optim_wrapper.dtype"))

    def missing(self) -> dict[str, int]:
        """The seconds that the cache lacks, for each video of which it lacks any."""
        caches = {
            video_id: CachedFeatures(video.frames, self.encoder)
            for video_id, video in self.dataset.videos.items()
            if video.frames and self.encoder
        }
        counts = {key: sum(map(len, cache.missing().values())) for key, cache in caches.items()}
        return {video_id: count for video_id, count in counts.items() if count}

    def extract(self, folder: Path) -> Path:
        """Returns a folder of `.npy` files: the user's own, or else `folder`, which it fills.

        Runs on such files need not load the encoder, nor keep it in their checkpoints.
        """
        if self.encoder is None:
            return cast(Path, self.dataset.feature_folder)
        self.dataset.use_encoder(self.encoder)
        folder.mkdir(parents=True, exist_ok=True)
        for file in folder.glob("*.npy"):
            if file.stem not in self.dataset.videos:
                file.unlink()
        for video_id, video in self.dataset.videos.items():
            features = self.dataset.features_of(video_id).read()
            write_feature_file(folder / f"{video_id}.npy", video.seconds, features)
        return folder
