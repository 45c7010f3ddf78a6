"""Training a candidate without each fold, and its answers for that fold's videos."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from mmengine import Config

from mmsurg.datasets import SurgicalSequenceDataset
from mmsurg.datasets.feature_files import FeatureFile, find_feature_files
from mmsurg.engine.logs import quietly
from mmsurg.fitting.candidates import Candidate, Recipe
from mmsurg.fitting.videos import LabelledVideos
from mmsurg.models.decoding.tuning import HeldOut
from mmsurg.models.ensemble import mean_logits
from mmsurg.prediction.predictor import Predictor
from mmsurg.stages.training import Trainer

# By video.
Answers = dict[str, HeldOut]


class FoldRunner:
    """Each run is kept under its identity, so a fit that was stopped goes on where it was.

    Args:
        recipe: Gives the configs.
        dataset: All the videos.
        features: Their frozen features, as `.npy` files.
    """

    def __init__(self, recipe: Recipe, dataset: SurgicalSequenceDataset, features: Path) -> None:
        self.recipe, self.dataset, self.features = recipe, dataset, features
        self.videos, self.trainer = LabelledVideos.of(dataset), Trainer()

    def train(self, title: str, cfg: Config) -> Path:
        with quietly(title=title):
            return self.trainer.ensure(title, cfg, cfg.stages_dir)

    def answers(
        self, candidates: Sequence[Candidate], patients: int | None = None
    ) -> dict[Candidate, Answers]:
        """One run for each fold, of the last candidate, which must have the others' heads.

        With `patients`, it trains on only so many.
        """
        found: dict[Candidate, Answers] = {candidate: {} for candidate in candidates}
        trained, folds = candidates[-1], self.videos.folds
        for number, fold in enumerate(folds, 1):
            features = None if trained.fine_tunes else self.features
            cfg = self.recipe.config(trained, self.videos.beside(fold, patients), features=features)
            title = f"Fold {number} of {len(folds)}{', fine-tuned' if trained.fine_tunes else ''}"
            checkpoint = self.train(f"{title}, {patients} patients" if patients else title, cfg)
            predictor = Predictor.from_checkpoint(checkpoint)
            decoder = predictor.model.get_submodule("decoder").cpu()
            for video_id, outputs in zip(fold, self._outputs(predictor, fold), strict=True):
                for candidate, answers in found.items():
                    probabilities = mean_logits(outputs, candidate.heads)[0].softmax(-1).cpu()
                    answers[video_id] = HeldOut(
                        decoder, probabilities, self.videos.labels[video_id]
                    )
        return found

    def _outputs(self, predictor: Predictor, fold: Sequence[str]) -> Iterator[dict]:
        files = find_feature_files(self.features, self.dataset.source)
        for video_id in fold:
            source = self.dataset.inputs_of(video_id)
            if predictor.encoder is None and not isinstance(source, FeatureFile):
                source = FeatureFile(files[video_id], channels=predictor.head.in_channels)
            arrays = predictor.encode_recording(source, progress=True)["features"], source.seconds()
            with torch.inference_mode():
                yield predictor.head(
                    *(torch.from_numpy(x)[None].to(predictor.device) for x in arrays)
                )
