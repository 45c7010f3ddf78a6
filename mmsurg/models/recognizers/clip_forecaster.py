"""Every row of SFPBench: a clip model that is fine-tuned end to end, with the task's loss only."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmaction.utils import OptSampleList
from mmengine.model import BaseModel
from torch import Tensor

from mmsurg.errors import UserError
from mmsurg.models.parts import build_part, require_mode
from mmsurg.models.tokens import as_feature_map, as_tokens
from mmsurg.models.weights import load_exactly


@MODELS.register_module()
class ClipForecaster(BaseModel):
    """Inputs are [B, 1, 3, T, H, W]. The parts that are given decide what the head reads.

    A backbone alone gives its features. A `predictor` adds predicted time steps (Lite). A `neck`
    gives centroids (S) and, if it forecasts, the predicted ones as a second state (TS). With
    `from_stage`, the parts start from those of an earlier stage.
    """

    trains_on_future: ClassVar[bool] = False
    predicts_from_future: ClassVar[bool] = False
    stage_settings: ClassVar[tuple[str, ...]] = ("size", "backbone", "neck", "data_preprocessor")
    stage_shares_task: ClassVar[bool] = False

    def __init__(
        self,
        *,
        backbone: Mapping[str, Any],
        cls_head: Mapping[str, Any],
        neck: Mapping[str, Any] | None = None,
        predictor: Mapping[str, Any] | None = None,
        num_frames: int = 8,
        size: int = 224,
        from_stage: bool = False,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor)
        self.from_stage = from_stage
        self.backbone = build_part(backbone, size=size).eval()
        with torch.no_grad():
            output = self.backbone(torch.zeros(1, 3, num_frames, size, size))
            width = as_tokens(output).features.shape[-1]
            self.neck = build_part(neck, in_channels=width)
            self.predictor = build_part(predictor, in_channels=width)
            in_shape = tuple(self.read(output).shape[1:])
        self.cls_head = MODELS.build(dict(cls_head, in_shape=in_shape))
        self.train()

    def init_weights(self) -> None:
        if not self.from_stage and hasattr(self.backbone, "init_weights"):
            self.backbone.init_weights()

    def use_stage(self, name: str, stage: Any) -> None:
        for part in ("backbone", "neck", "predictor", "cls_head.readout"):
            own = getattr(self, part) if "." not in part else self.get_submodule(part)
            if own is None or not own.state_dict():
                continue
            try:
                weights = stage.get_submodule(part).state_dict()
            except AttributeError:
                raise UserError(f"it has no {part}") from None
            load_exactly(own, weights, f"its {part}")

    def read(self, output: Any) -> Tensor:
        """From the backbone's output to the head's feature map."""
        if self.neck is not None:
            states = [self.neck.encode(output).centroids]
            if hasattr(self.neck, "forecast"):
                states.append(self.neck.forecast(states[0]).future)
            return as_feature_map(torch.stack(states, 1))
        steps = as_tokens(output).pooled_steps()
        if self.predictor is not None:
            steps = torch.cat([steps, self.predictor(steps)], 1)
        return as_feature_map(steps[:, :, None])

    def features(self, inputs: Tensor) -> Tensor:
        return self.read(self.backbone(inputs[:, 0]))

    def forward(
        self, inputs: Tensor, data_samples: OptSampleList = None, mode: str = "tensor"
    ) -> Any:
        """The head's raw output, samples with `pred_score`, or losses, as `mode` says."""
        require_mode(mode)
        features = self.features(inputs)
        if mode == "tensor":
            return self.cls_head(features)
        samples = data_samples or [ActionDataSample() for _ in range(len(inputs))]
        return getattr(self.cls_head, mode)(features, samples)
