"""The plain baseline and SurgFUTR-S, which Lite, the teacher and the student extend."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from mmaction.registry import MODELS
from mmaction.utils import OptSampleList, SampleList
from torch import Tensor, nn

from mmsurg.models.interfaces import NORMALISATION, ClipRecognizer
from mmsurg.models.parts import build_part
from mmsurg.models.surgfutr.decoder import StateChangeHead
from mmsurg.models.surgfutr.loss_weights import LossWeights
from mmsurg.models.tokens import as_tokens

# Named scalars: loss terms before weighting, or statistics for the log.
Scalars = dict[str, Tensor]


@MODELS.register_module()
class StateChangeRecognizer(ClipRecognizer):
    """A backbone, perhaps a neck, and a `StateChangeHead`, on the current clip.

    Each part's input size is found by running the parts before it.

    Args:
        backbone: Gives `Tokens`, or a feature map (B, D, T, H, W).
        cls_head: A `StateChangeHead`.
        neck: Turns tokens into centroids.
        predictor: Predicts the future clip's pooled features, for Lite and the student.
        num_frames: The frames of a clip.
        size: The side of a frame.
        loss_weights: Replaces some of `default_loss_weights`.
        learn_loss_weights: Lets training adjust those weights.
        data_preprocessor: Normalises the frames.

    Shape:
        Input: clips (B, clips, 3, T, H, W). Output: logits (B, classes, 4).
    """

    cls_head: StateChangeHead
    default_loss_weights: ClassVar[Mapping[str, float]] = {"state_change": 1.0}
    stage_settings, stage_shares_task = ("num_frames", "size", *NORMALISATION), True

    def __init__(
        self,
        *,
        backbone: Mapping[str, Any],
        cls_head: Mapping[str, Any],
        neck: Mapping[str, Any] | None = None,
        predictor: Mapping[str, Any] | None = None,
        num_frames: int = 8,
        size: int = 224,
        loss_weights: Mapping[str, float] | None = None,
        learn_loss_weights: bool = False,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor)
        self.loss_weights = LossWeights(self.default_loss_weights, loss_weights, learn_loss_weights)
        self.backbone = build_part(backbone, nn.Module, size=size, num_frames=num_frames)
        self.eval()
        clips = torch.zeros(1, 1 + self.predicts_from_future, 3, num_frames, size, size)
        with torch.no_grad():
            self.token_shape = tuple(as_tokens(self.backbone(clips[:, 0])).features.shape[1:])
            width = self.token_shape[-1]
            self.neck = build_part(neck, nn.Module, in_channels=width) if neck else None
            if predictor:
                self.predictor = build_part(predictor, nn.Module, in_channels=width)
            in_shape = tuple(self.features(clips).shape[1:])
        self.cls_head = build_part(cls_head, StateChangeHead, in_shape=in_shape)
        self.train()

    def extract(self, clips: Tensor) -> tuple[Tensor, Scalars]:
        """The head's feature map, and statistics."""
        output = self.backbone(clips[:, 0])
        return self.neck(output) if self.neck else (as_tokens(output).features.movedim(-1, 1), {})

    def features(self, inputs: Tensor) -> Tensor:
        return self.extract(inputs)[0]

    def loss_terms(self, inputs: Tensor, samples: SampleList) -> tuple[Scalars, Scalars]:
        """The terms of `default_loss_weights`, and statistics."""
        features, statistics = self.extract(inputs)
        decoded = self.cls_head(features)
        entropy = self.cls_head.cross_entropy(decoded.logits, samples)
        return {"state_change": entropy}, statistics | decoded.statistics

    def forward(
        self, inputs: Tensor, data_samples: OptSampleList = None, mode: str = "tensor"
    ) -> Tensor | Scalars | SampleList:
        """Logits, samples with `pred_score`, or losses, as `mode` says."""
        samples = self.samples_for(mode, data_samples, len(inputs))
        needed = 1 + (self.trains_on_future if mode == "loss" else self.predicts_from_future)
        if inputs.ndim != 6 or inputs.shape[1] < needed:
            raise ValueError(f"Expected [B, {needed}, 3, T, H, W], not {list(inputs.shape)}.")
        if mode == "loss":
            terms, statistics = self.loss_terms(inputs[:, :needed], samples)
            return self.loss_weights(terms) | statistics
        features = self.features(inputs[:, :needed])
        if mode == "predict":
            return self.cls_head.predict(features, samples)
        return self.cls_head(features).logits
