"""SurgFUTR-Lite: predict the future clip's features, with no state."""

import copy
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor

from mmsurg.models.heads.state_change import Decoded
from mmsurg.models.recognizers.state_change import Extracted, StateChangeRecognizer
from mmsurg.models.tokens import as_feature_map, as_tokens


@MODELS.register_module()
class SurgFUTRLite(StateChangeRecognizer):
    """Needs a `predictor`. Its target comes from a moving average of the backbone."""

    trains_on_future = True
    default_loss_weights: ClassVar[Mapping[str, float]] = {"state_change": 1.0, "features": 1.0}

    def __init__(self, *, ema_momentum: float = 0.004, **settings: Any) -> None:
        super().__init__(**settings)
        self.ema_momentum = ema_momentum
        self.target_backbone = copy.deepcopy(self.backbone).requires_grad_(False)

    def init_weights(self) -> None:
        super().init_weights()
        self.target_backbone.load_state_dict(self.backbone.state_dict())

    def extract(self, clips: Tensor) -> Extracted:
        observed = as_tokens(self.backbone(clips[:, 0])).pooled_steps()
        predicted = self.predictor(observed)
        steps = torch.cat([observed, predicted], 1)
        return Extracted(as_feature_map(steps[:, :, None]), {}, predicted)

    @torch.no_grad()
    def lesson(self, inputs: Tensor) -> Tensor:
        return as_tokens(self.target_backbone.eval()(inputs[:, 1])).pooled_steps()

    def other_losses(self, lesson: Tensor, working: Any, decoded: Decoded) -> dict[str, Tensor]:
        return {"features": F.smooth_l1_loss(working, lesson)}

    @torch.no_grad()
    def after_step(self, progress: float) -> None:
        """Move the target toward the backbone. `progress` runs from 0 to 1 over training."""
        momentum = self.ema_momentum * (1 + math.cos(math.pi * progress)) / 2
        current = self.backbone.state_dict()
        for name, average in self.target_backbone.state_dict().items():
            if average.is_floating_point():
                average.lerp_(current[name], momentum)
