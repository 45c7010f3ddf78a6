"""Linear probes on a backbone that no surgery has trained: the floor for a model built on it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from mmengine import Config, DefaultScope
from torch import Tensor

from mmsurg.config import open_dataset, resolve
from mmsurg.engine.setup import build_model
from mmsurg.evaluation import Results, state_change_scores
from mmsurg.models.feature_extractor import inference_dtype, mixed_precision
from mmsurg.tasks import STATES

OWN, DINOV2 = "Probe on the untrained backbone", "Probe on frozen DINOv2-S"
# The inverse of the L2 penalty, as scikit-learn's C.
_STRENGTHS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2)


class Probes:
    """Fits both probes on the clips that the models train on, or on Algorithm 2's alone.

    The validation video chooses between those two, and the penalty.

    Args:
        cfg: The baseline's config. Its backbone is built, and each frame is encoded once.
    """

    def __init__(self, cfg: Config) -> None:
        with DefaultScope.overwrite_default_scope("mmaction"):
            self.model = cast(Any, build_model(resolve(cfg)).eval())
        self.model.init_weights()
        self._features: dict[tuple[str, int], dict[str, Tensor]] = {}

    def results(self, cfg: Config, like: Results, loop: str) -> dict[str, Results]:
        """Each probe's predictions for the clips of `loop`, in the form of `like`."""
        sparse = {**cfg.data.clip_sampler, "train_stride": None, "train_repeats": 1}
        choices = [self._read(cfg, "train"), self._read(cfg, "train", clip_sampler=sparse)]
        (val, val_targets), (scored, targets) = self._read(cfg, "val"), self._read(cfg, loop)
        assert np.array_equal(targets, like.target)
        found = {}
        for name in (OWN, DINOV2):
            fits = [_fit(x[name], y, c) for (x, y), c in product(choices, _STRENGTHS)]
            scores = [state_change_scores(fit(val[name]), val_targets)["mAP"] for fit in fits]
            found[name] = replace(like, prediction=fits[np.argmax(scores)](scored[name]))
        return found

    def _read(
        self, cfg: Config, loop: str, **options: object
    ) -> tuple[dict[str, Tensor], np.ndarray]:
        """Each probe's features [clips, width], and the targets."""
        dataset, clips = open_dataset(cfg, loop, **options), []
        dataset.full_init()
        for name, video in dataset.videos.items():
            times = video.times[:, None] + np.arange(-dataset.num_frames, 0)
            new = [time for time in np.unique(times).tolist() if (name, time) not in self._features]
            for start in range(0, len(new), 6):
                encoded = self._encode(video.frames.at(group := new[start : start + 6]))
                for index, time in enumerate(group):
                    self._features[name, time] = {k: v[index] for k, v in encoded.items()}
            clips += [[self._features[name, time] for time in clip] for clip in times.tolist()]
        features = {
            probe: torch.stack([torch.cat([frame[probe] for frame in clip]) for clip in clips])
            for probe in (OWN, DINOV2)
        }
        return features, dataset.targets

    @torch.no_grad()
    def _encode(self, frames: np.ndarray) -> dict[str, Tensor]:
        backbone, pictures = self.model.backbone, torch.from_numpy(frames).permute(0, 3, 1, 2)
        batch = {"inputs": list(pictures[:, None, :, None]), "data_samples": None}
        inputs = self.model.data_preprocessor(batch)["inputs"][:, 0, :, 0]
        with mixed_precision(inputs.device, inference_dtype(backbone, None)):
            tokens = backbone.model.forward_features(inputs).float()
        patches = tokens[:, backbone.model.num_prefix_tokens :]
        # What the baseline's decoder reads before it is trained.
        own = backbone.adapter(patches[:, None, None])[:, 0].flatten(1, 2).amax(1)
        return {OWN: own.cpu(), DINOV2: torch.cat([tokens[:, 0], patches.mean(1)], 1).cpu()}


def _fit(features: Tensor, targets: np.ndarray, strength: float) -> Callable[[Tensor], np.ndarray]:
    """Logistic regression on standardised features, with a softmax over each class's states."""
    mean, std = features.mean(0), features.std(0) + 1e-6
    inputs, labels = (features - mean) / std, torch.from_numpy(targets).flatten()
    linear = torch.nn.Linear(inputs.shape[1], targets.shape[1] * len(STATES))
    for parameter in linear.parameters():
        torch.nn.init.zeros_(parameter)
    optimizer = torch.optim.LBFGS(linear.parameters(), max_iter=60, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        entropy = F.cross_entropy(linear(inputs).view(-1, len(STATES)), labels, reduction="sum")
        loss = (entropy + linear.weight.square().sum() / (2 * strength)) / len(inputs)
        loss.backward()
        return loss

    optimizer.step(objective)
    return lambda x: (
        linear((x - mean) / std).detach().view(len(x), -1, len(STATES)).softmax(-1).numpy()
    )
