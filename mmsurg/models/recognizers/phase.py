"""A frame encoder and a temporal head: both stages of HID-SSM, and its baselines."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmaction.utils import OptSampleList
from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.structures import BaseDataElement
from torch import Tensor

from mmsurg.errors import UserError
from mmsurg.models.parts import build_part, require_mode
from mmsurg.models.weights import load_exactly


@MODELS.register_module()
class SequencePreprocessor(BaseDataPreprocessor):
    """Moves a batch to the device, and leaves it a list: its videos differ in length."""

    def __init__(
        self, mean: Sequence[float] = (0, 0, 0), std: Sequence[float] = (255, 255, 255)
    ) -> None:
        super().__init__(non_blocking=True)
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32), persistent=False)
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32), persistent=False)

    def normalise(self, frames: Tensor) -> Tensor:
        """uint8 RGB [n, ..., 3] on any device, to a backbone's [n, 3, ...]."""
        return ((frames.to(self.mean.device) - self.mean) / self.std).movedim(-1, 1)


@MODELS.register_module()
class PhaseRecognizer(BaseModel):
    """Each input is one video, as uint8 RGB frames [T, H, W, 3] or as features [T, channels].

    Videos go through the head one by one, so none is padded and none can affect another. With
    `from_stage` the backbone is an earlier stage's, frozen, and kept so that the checkpoint
    can read a new video. A model for the user's own features has no backbone.
    """

    stage_shares_task: ClassVar[bool] = False

    def __init__(
        self,
        *,
        cls_head: Mapping[str, Any],
        backbone: Mapping[str, Any] | None = None,
        from_stage: bool = False,
        size: int = 224,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor or SequencePreprocessor())
        self.size, self.from_stage = size, from_stage
        self.backbone = build_part(backbone, size=size)
        # The settings in which a stage must equal this model. Its classes may differ.
        is_whole_model = hasattr(self.backbone, "take")
        self.stage_settings = [
            "size",
            *(() if is_whole_model else ("backbone", "data_preprocessor")),
        ]
        head = dict(cls_head)
        if self.backbone is not None:
            self.backbone.requires_grad_(not from_stage).eval()
            with torch.no_grad():
                blank = torch.zeros(
                    1, len(self.moments("images")), size, size, 3, dtype=torch.uint8
                )
                head["in_channels"] = self.encode(blank).shape[1]
        self.cls_head = MODELS.build(head)
        self.train()

    def init_weights(self) -> None:
        if not self.from_stage and hasattr(self.backbone, "init_weights"):
            self.backbone.init_weights()

    def use_stage(self, name: str, stage: Any) -> None:
        if isinstance(stage, PhaseRecognizer) and stage.backbone is not None:
            load_exactly(self.backbone, stage.backbone.state_dict(), "its encoder")
        elif hasattr(self.backbone, "take"):
            self.backbone.take(stage)
        else:
            raise UserError("it holds no frame encoder")

    def moments(self, kind: str) -> np.ndarray:
        """The frames behind a second's features, in seconds from its start."""
        return self.backbone.moments(kind) if hasattr(self.backbone, "moments") else np.zeros(1)

    def train(self, mode: bool = True) -> Any:
        super().train(mode)
        if self.from_stage and self.backbone is not None:
            self.backbone.eval()
        return self

    def encode(self, frames: Tensor) -> Tensor:
        """Frames [n, H, W, 3], or [n, moments, H, W, 3], to float32 [n, channels]."""
        if self.backbone is None:
            raise UserError(
                "This model was trained on features of your own (data.features), and holds no "
                "encoder. Give it such features, not frames."
            )
        if frames.ndim == 5 and not hasattr(self.backbone, "moments"):
            frames = frames[:, 0]
        features = self.backbone(self.data_preprocessor.normalise(frames)).float()
        return features.flatten(2).mean(2) if features.ndim > 2 else features

    def forward(
        self, inputs: Sequence[Tensor], data_samples: OptSampleList = None, mode: str = "tensor"
    ) -> Any:
        """Logits [T, classes] for each video, samples with `pred_score`, or losses."""
        require_mode(mode)
        samples = data_samples or [ActionDataSample() for _ in inputs]
        outputs = []
        for video, sample in zip(inputs, samples, strict=True):
            features = self.encode(video) if video.ndim > 2 else video
            seconds = torch.as_tensor(sample.get("seconds", range(len(video))))
            outputs.append(self.cls_head(features[None], seconds[None].to(features.device)))
        if mode == "tensor":
            return [output["logits"][0] for output in outputs]
        if mode == "loss":
            joined = {key: torch.cat([output[key] for output in outputs], 1) for key in outputs[0]}
            truths = [sample.truth.to_dict() for sample in samples]
            truth = {key: torch.cat([own[key] for own in truths])[None] for key in truths[0]}
            return self.cls_head.loss(joined, truth)
        for sample, output in zip(samples, outputs, strict=True):
            answers = {key: value[0] for key, value in self.cls_head.answers(output).items()}
            sample.answers, sample.pred_score = BaseDataElement(**answers), answers["probabilities"]
            sample.pred_label = sample.pred_score.argmax(-1)
        return samples
