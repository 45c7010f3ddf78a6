"""How close ActDyn's transition matrices come to the teacher's on held-out clips."""

from pathlib import Path
from typing import cast

import numpy as np
import torch
from mmengine import Config
from torch import Tensor

from mmsurg.checkpoints import Checkpoint
from mmsurg.config import open_dataset
from mmsurg.models import SurgFUTRStudent

# Enough training clips for their mean matrix.
_MOST_TRAINING_CLIPS = 512


@torch.no_grad()
def transition_distances(
    cfg: Config, student: Path, teacher: Path, loop: str = "test"
) -> dict[str, dict[str, np.ndarray]]:
    """By measure ("EMD" or "L1") and by guess, each clip's distance from the teacher's matrix.

    The guesses are "ActDyn", "uniform" rows, and the teacher's "training mean".
    """
    model = cast(SurgFUTRStudent, Checkpoint.read(student).build_model())
    model.load_stage(Checkpoint.read(teacher).build_model())
    _, trained_on, _ = _matrices(model, cfg, "train", _MOST_TRAINING_CLIPS)
    predicted, target, centroids = _matrices(model, cfg, loop)
    guesses = {
        "ActDyn": predicted,
        "uniform": torch.full_like(target, 1 / target.shape[-1]),
        "training mean": torch.nn.functional.normalize(trained_on.sum(0), p=1).expand_as(target),
    }
    is_used = target.sum(-1) > 0
    emd, l1 = {}, {}
    for name, guess in guesses.items():
        clips = zip(guess.split(1), target.split(1), centroids.split(1), strict=True)
        emd[name] = np.array([model.emd(*clip).item() for clip in clips])
        l1[name] = (((guess - target).abs().sum(-1) * is_used).sum(1) / is_used.sum(1)).numpy()
    return {"EMD": emd, "L1": l1}


def _matrices(
    model: SurgFUTRStudent, cfg: Config, loop: str, at_most: int | None = None
) -> tuple[Tensor, ...]:
    """ActDyn's matrices, the teacher's, and its future centroids, without augmentation."""
    clips = open_dataset(cfg, loop, future=True, pipeline=cfg.test_dataloader.dataset.pipeline)
    clips.full_init()
    rows, count = [], min(len(clips), at_most or len(clips))
    for indices in torch.linspace(0, len(clips) - 1, count).round().long().split(16):
        batch = {"inputs": [clips[index]["inputs"] for index in indices.tolist()]}
        inputs = model.data_preprocessor(batch | {"data_samples": None})["inputs"]
        state = model.neck.encode(model.backbone(inputs[:, 0]))
        targets, forecast = model.teacher_targets(inputs), model.neck.forecast(state.centroids)
        rows.append((forecast.transition, targets.transition, targets.centroids))
    return tuple(map(torch.cat, zip(*rows, strict=True)))
