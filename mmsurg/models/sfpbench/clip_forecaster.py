"""Every row of SFPBench: a clip model that is fine-tuned end to end, with the task's loss only."""

from collections.abc import Mapping
from typing import Any

import torch
from mmaction.registry import MODELS
from mmaction.utils import OptSampleList, SampleList
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.interfaces import NORMALISATION, ClipHead, ClipRecognizer
from mmsurg.models.parts import build_part
from mmsurg.models.surgfutr.actdyn import ActDynNeck
from mmsurg.models.surgfutr.sinkhorn import SinkhornStateNeck, centroid_statistics
from mmsurg.models.tokens import Tokens, as_feature_map, as_tokens
from mmsurg.models.weights import load_exactly


@MODELS.register_module()
class ClipForecaster(ClipRecognizer):
    """The parts that are given decide what the head reads. A stage supplies their first weights.

    Args:
        backbone: Gives `Tokens`, or a feature map (B, D, T, H, W). Alone, it gives pooled steps.
        cls_head: A `ClipHead`.
        neck: Gives centroids (S) and, if it is an `ActDynNeck`, the predicted ones too (TS).
        predictor: Adds predicted time steps (Lite).
        num_frames: The frames of a clip.
        size: The side of a frame.
        data_preprocessor: Normalises the frames.

    Shape:
        Input: clips (B, 1, 3, T, H, W).
    """

    neck: SinkhornStateNeck | None
    stage_settings = ("size", "backbone", "neck", *NORMALISATION)

    def __init__(
        self,
        *,
        backbone: Mapping[str, Any],
        cls_head: Mapping[str, Any],
        neck: Mapping[str, Any] | None = None,
        predictor: Mapping[str, Any] | None = None,
        num_frames: int = 8,
        size: int = 224,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor)
        self.backbone = build_part(backbone, nn.Module, size=size, num_frames=num_frames)
        self.eval()
        with torch.no_grad():
            tokens = as_tokens(self.backbone(torch.zeros(1, 3, num_frames, size, size)))
            offered = {"in_channels": tokens.features.shape[-1]}
            self.neck = build_part(neck, SinkhornStateNeck, **offered) if neck else None
            self.predictor = build_part(predictor, nn.Module, **offered) if predictor else None
            in_shape = tuple(self._head_input(tokens).shape[1:])
        self.cls_head = build_part(cls_head, ClipHead, in_shape=in_shape)
        self.train()

    def load_stage(self, stage: nn.Module, *, saw_video: bool = False) -> None:
        ours, theirs = dict(self.named_modules()), dict(stage.named_modules())
        for part in ("backbone", "neck", "predictor", "cls_head.readout"):
            if part in ours and ours[part].state_dict():
                if part not in theirs:
                    raise UserError(f"it has no {part}")
                load_exactly(ours[part], theirs[part].state_dict(), f"its {part}")

    def _head_input(self, tokens: Tokens) -> Tensor:
        if self.neck is not None:
            states = [self.neck.encode(tokens).centroids]
            if isinstance(self.neck, ActDynNeck):
                states.append(self.neck.forecast(states[0]).future)
            return as_feature_map(torch.stack(states, 1))
        steps = tokens.pooled_steps()
        if self.predictor is not None:
            steps = torch.cat([steps, self.predictor(steps)], 1)
        return as_feature_map(steps[:, :, None])

    def features(self, inputs: Tensor) -> Tensor:
        return self._head_input(as_tokens(self.backbone(inputs[:, 0])))

    def forward(
        self, inputs: Tensor, data_samples: OptSampleList = None, mode: str = "tensor"
    ) -> Tensor | dict[str, Tensor] | SampleList:
        """The head's raw output, samples with `pred_score`, or losses, as `mode` says."""
        samples, features = self.samples_for(mode, data_samples, len(inputs)), self.features(inputs)
        if mode == "tensor":
            return self.cls_head(features)
        if mode == "predict":
            return self.cls_head.predict(features, samples)
        statistics = centroid_statistics(features[:, :, 0, :, 0].mT) if self.neck else {}
        return self.cls_head.loss(features, samples) | statistics
