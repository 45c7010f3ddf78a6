"""The plain baseline and SurgFUTR-S, and the frame that the other models fill in."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmaction.utils import OptSampleList
from mmengine.model import BaseModel
from torch import Tensor

from mmsurg.models.heads.state_change import Decoded
from mmsurg.models.losses.weighting import LossWeights
from mmsurg.models.parts import build_part, require_mode
from mmsurg.models.tokens import as_tokens


class Extracted(NamedTuple):
    """The head's `features`, figures for the log, and whatever the model's other losses need."""

    features: Tensor
    statistics: dict[str, Tensor]
    working: Any = None


@MODELS.register_module()
class StateChangeRecognizer(BaseModel):
    """A backbone, perhaps a neck, and a `StateChangeHead`, on the current clip.

    Inputs are [B, clips, 3, T, H, W]: the current clip, then the future one where a model uses
    it. Each part's input size is found by running the parts before it, so K, the frames and the
    backbone are each set in one place.
    """

    default_loss_weights: ClassVar[Mapping[str, float]] = {"state_change": 1.0}
    trains_on_future: ClassVar[bool] = False
    predicts_from_future: ClassVar[bool] = False
    # A stage must equal this model in these settings, and have its classes and frame spacing.
    stage_settings: ClassVar[tuple[str, ...]] = ("num_frames", "size")
    stage_shares_task: ClassVar[bool] = True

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
        self.backbone = build_part(backbone, size=size)
        clips = torch.zeros(1, 1 + self.predicts_from_future, 3, num_frames, size, size)
        self.eval()
        with torch.no_grad():
            self.token_shape = tuple(as_tokens(self.backbone(clips[:, 0])).features.shape[1:])
            self.neck = build_part(neck, in_channels=self.token_shape[-1])
            self.predictor = build_part(predictor, in_channels=self.token_shape[-1])
            in_shape = tuple(self.extract(clips).features.shape[1:])
        self.cls_head = MODELS.build(dict(cls_head, in_shape=in_shape))
        self.train()

    def extract(self, clips: Tensor) -> Extracted:
        """Turn the clips that the model may predict from into the head's input."""
        output = self.backbone(clips[:, 0])
        if self.neck is None:
            return Extracted(as_tokens(output).features.movedim(-1, 1), {})
        return Extracted(*self.neck(output))

    def features(self, inputs: Tensor) -> Tensor:
        return self.extract(inputs).features

    def lesson(self, inputs: Tensor) -> Any:
        """What `other_losses` compares the model with."""

    def other_losses(self, lesson: Any, working: Any, decoded: Decoded) -> dict[str, Tensor]:
        return {}

    def forward(
        self, inputs: Tensor, data_samples: OptSampleList = None, mode: str = "tensor"
    ) -> Any:
        """Logits [B, classes, 4], samples with `pred_score`, or losses, as `mode` says."""
        require_mode(mode)
        needed = 1 + (self.trains_on_future if mode == "loss" else self.predicts_from_future)
        if inputs.ndim != 6 or inputs.shape[1] < needed:
            raise ValueError(f"Expected [B, {needed}, 3, T, H, W], not {list(inputs.shape)}.")

        # First, so that its memory is free again before the model's own pass needs more.
        lesson = self.lesson(inputs) if mode == "loss" else None
        extracted = self.extract(inputs[:, : 1 + self.predicts_from_future])
        decoded = self.cls_head(extracted.features)
        if mode == "tensor":
            return decoded.logits
        if mode == "predict":
            samples = data_samples or [ActionDataSample() for _ in range(len(inputs))]
            return self.cls_head.annotate(decoded.logits, samples)
        terms = self.other_losses(lesson, extracted.working, decoded)
        terms["state_change"] = self.cls_head.cross_entropy(decoded.logits, data_samples)
        return self.loss_weights(terms) | extracted.statistics | decoded.statistics
