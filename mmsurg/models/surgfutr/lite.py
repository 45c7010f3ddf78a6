"""SurgFUTR-Lite: predict the future clip's features, with no state."""

import copy
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.utils import SampleList
from torch import Tensor

from mmsurg.models.surgfutr.recognizer import Scalars, StateChangeRecognizer
from mmsurg.models.tokens import as_feature_map, as_tokens


@MODELS.register_module()
class SurgFUTRLite(StateChangeRecognizer):
    """Needs a `predictor`. Its target comes from a moving average of the backbone.

    Args:
        ema_momentum: How far the average moves in the first step. It falls to 0 on a cosine.
        settings: Those of `StateChangeRecognizer`.
    """

    trains_on_future = True
    default_loss_weights: ClassVar[Mapping[str, float]] = {"state_change": 1.0, "features": 1.0}

    def __init__(self, *, ema_momentum: float = 0.004, **settings: Any) -> None:
        super().__init__(**settings)
        self.ema_momentum = ema_momentum
        self.target_backbone = copy.deepcopy(self.backbone).requires_grad_(False)

    def init_weights(self) -> None:
        super().init_weights()
        self.target_backbone.load_state_dict(self.backbone.state_dict())

    def extract(self, clips: Tensor) -> tuple[Tensor, Scalars]:
        observed = as_tokens(self.backbone(clips[:, 0])).pooled_steps()
        steps = torch.cat([observed, self.predictor(observed)], 1)
        return as_feature_map(steps[:, :, None]), {}

    def loss_terms(self, inputs: Tensor, samples: SampleList) -> tuple[Scalars, Scalars]:
        self.target_backbone.eval()
        with torch.no_grad():
            future = as_tokens(self.target_backbone(inputs[:, 1])).pooled_steps()
        features = self.features(inputs)
        decoded, predicted = self.cls_head(features), features[:, :, future.shape[1] :, 0, 0].mT
        entropy = self.cls_head.cross_entropy(decoded.logits, samples)
        terms = {"state_change": entropy, "features": F.smooth_l1_loss(predicted, future)}
        return terms, decoded.statistics

    @torch.no_grad()
    def after_step(self, progress: float) -> None:
        """Move the target toward the backbone."""
        momentum = self.ema_momentum * (1 + math.cos(math.pi * progress)) / 2
        current = self.backbone.state_dict()
        for name, average in self.target_backbone.state_dict().items():
            if average.is_floating_point():
                average.lerp_(current[name], momentum)
