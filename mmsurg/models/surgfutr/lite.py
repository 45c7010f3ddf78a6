"""SurgFUTR-Lite: predict the future clip's features, with no state."""

import copy
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.utils import SampleList
from torch import Tensor

from mmsurg.models.surgfutr.recognizer import Scalars, StateChangeRecognizer
from mmsurg.models.tokens import Pooling, as_feature_map, as_tokens


@MODELS.register_module()
class SurgFUTRLite(StateChangeRecognizer):
    """Needs a `predictor`. Its target comes from a moving average of the backbone.

    Args:
        ema_momentum: How far the average moves in the first step. It falls to 0 on a cosine.
        pooling: How a time step is pooled over the picture, as in `PooledSteps`.
        settings: Those of `StateChangeRecognizer`.
    """

    trains_on_future = True
    default_loss_weights: ClassVar[Mapping[str, float]] = {"state_change": 1.0, "features": 1.0}

    def __init__(
        self, *, ema_momentum: float = 0.004, pooling: Pooling = "mean", **settings: Any
    ) -> None:
        # First, since the base class runs the model once to size its head.
        self.ema_momentum, self.pooling = ema_momentum, pooling
        super().__init__(**settings)
        frozen = {id(p): p for p in self.backbone.parameters() if not p.requires_grad}
        # Frozen weights are shared, since their average is themselves.
        self.target_backbone = copy.deepcopy(self.backbone, frozen).requires_grad_(False).eval()

    def init_weights(self) -> None:
        super().init_weights()
        self.target_backbone.load_state_dict(self.backbone.state_dict())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # The base class calls this before there is a target.
        if target := self._modules.get("target_backbone"):
            target.eval()
        return self

    def extract(self, clips: Tensor) -> tuple[Tensor, Scalars]:
        observed = as_tokens(self.backbone(clips[:, 0])).pooled_steps(self.pooling)
        steps = torch.cat([observed, self.predictor(observed)], 1)
        return as_feature_map(steps[:, :, None]), {}

    def loss_terms(self, inputs: Tensor, samples: SampleList) -> tuple[Scalars, Scalars]:
        with torch.no_grad():
            future = as_tokens(self.target_backbone(inputs[:, 1])).pooled_steps(self.pooling)
        features = self.features(inputs)
        decoded, predicted = self.cls_head(features), features[:, :, future.shape[1] :, 0, 0].mT
        entropy = self.cls_head.cross_entropy(decoded.logits, samples)
        terms = {"state_change": entropy, "features": F.smooth_l1_loss(predicted, future)}
        return terms, decoded.statistics

    @torch.no_grad()
    def after_step(self, progress: float) -> None:
        """Move the target toward the backbone."""
        momentum = self.ema_momentum * (1 + math.cos(math.pi * progress)) / 2
        current = self.backbone.state_dict(keep_vars=True)
        for name, average in self.target_backbone.state_dict(keep_vars=True).items():
            if average.is_floating_point() and average is not current[name]:
                average.lerp_(current[name], momentum)
