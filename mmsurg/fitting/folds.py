"""Training a candidate without each fold, and its answers for that fold's videos."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

import torch
from mmengine import Config

from mmsurg.datasets import SurgicalSequenceDataset
from mmsurg.engine.logs import quietly
from mmsurg.fitting.candidates import Candidate, Recipe
from mmsurg.fitting.videos import LabelledVideos
from mmsurg.fitting.workers import run_kept
from mmsurg.models import HMMDecoder
from mmsurg.models.decoding.tuning import HeldOut
from mmsurg.models.ensemble import mean_logits
from mmsurg.models.interfaces import Outputs
from mmsurg.prediction.predictor import Predictor
from mmsurg.stages.training import Trainer

# By video.
Answers = dict[str, HeldOut]


class FoldRunner:
    """Each run is kept under its identity, so a fit that was stopped goes on where it was.

    Args:
        recipe: Gives the configs.
        dataset: All the videos, with their frozen features.
        features: The same features, as `.npy` files.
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
        """One run for each fold, of the candidate that has all the others' heads.

        With `patients`, it trains on only so many.
        """
        found: dict[Candidate, Answers] = {candidate: {} for candidate in candidates}
        checkpoints = self._train_folds(max(candidates, key=lambda c: len(c.heads)), patients)
        for fold, checkpoint in zip(self.videos.folds, checkpoints, strict=True):
            predictor = Predictor.from_checkpoint(checkpoint)
            decoder = cast(HMMDecoder, predictor.model.decoder).cpu()
            for video_id in fold:
                outputs, labels = self._outputs(predictor, video_id), self.videos.labels[video_id]
                for candidate, answers in found.items():
                    logits = mean_logits(outputs, candidate.heads)[0]
                    answers[video_id] = HeldOut(decoder, logits.softmax(-1).cpu(), labels)
        return found

    def _train_folds(self, candidate: Candidate, patients: int | None) -> list[Path]:
        features, folds, jobs = (
            None if candidate.fine_tunes else self.features,
            self.videos.folds,
            [],
        )
        for number, fold in enumerate(folds, 1):
            title = f"Fold {number} of {len(folds)}{', fine-tuned' if candidate.fine_tunes else ''}"
            cfg = self.recipe.config(
                candidate, self.videos.beside(fold, patients), features=features
            )
            jobs.append(partial(self.train, title, cfg))
        return run_kept(jobs)

    @torch.no_grad()
    def _outputs(self, predictor: Predictor, video_id: str) -> Outputs:
        source = self.dataset.inputs_of(video_id)
        if predictor.encoder:
            features = predictor.encode_recording(source, progress=True)["features"]
        else:
            features = self.dataset.features_of(video_id).read()
        inputs = (
            torch.from_numpy(x)[None].to(predictor.device) for x in (features, source.seconds())
        )
        return predictor.head(*inputs)
