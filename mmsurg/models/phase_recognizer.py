"""A frame encoder and a temporal head: both stages of HID-SSM, and its baselines."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from mmaction.registry import MODELS
from mmaction.utils import OptSampleList, SampleList
from mmengine.model import BaseDataPreprocessor
from mmengine.structures import BaseDataElement
from torch import Tensor, nn

from mmsurg.datasets import SurgeryDataset, SurgicalSequenceDataset
from mmsurg.errors import UserError
from mmsurg.models.backbones.clip_state import ClipStateEncoder
from mmsurg.models.decoding.decoder import HMMDecoder
from mmsurg.models.interfaces import NORMALISATION, Recognizer, TemporalHead, named_outputs
from mmsurg.models.parts import build_part, plain_settings
from mmsurg.models.weights import load_exactly
from mmsurg.tasks import SequenceTask, task_class
from mmsurg.tasks.phase import PhaseTask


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
class PhaseRecognizer(Recognizer):
    """Answers for every second of whole videos, which go through the head one by one.

    Args:
        cls_head: A `TemporalHead`.
        backbone: A `FrameEncoder`, or a stock 2D backbone. None for the user's own features.
        decoder: An `HMMDecoder`, for phases. Without it, the answers are the head's own.
        freeze_backbone: The backbone does not train. It is kept so that the checkpoint can read
            a new video.
        task: The `SequenceTask` that gives the head its loss and probabilities.
        size: The side of a frame.
        data_preprocessor: A `SequencePreprocessor`.

    Shape:
        Input: a list of videos, each uint8 RGB frames (T, H, W, 3) or features (T, channels).
    """

    def __init__(
        self,
        *,
        cls_head: Mapping[str, Any],
        backbone: Mapping[str, Any] | None = None,
        decoder: Mapping[str, Any] | None = None,
        freeze_backbone: bool = False,
        task: str = "phase",
        size: int = 224,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor or SequencePreprocessor())
        self.size, self.freeze_backbone, head = size, freeze_backbone, dict(cls_head)
        self.backbone = build_part(backbone, nn.Module, size=size) if backbone else None
        self.backbone_settings = plain_settings(backbone)
        # A stage may have other classes. A SurgFUTR stage is checked as it is loaded.
        self.stage_settings = ("size", *NORMALISATION, *([] if self.reads_clips else ["backbone"]))
        if self.backbone is not None:
            self.backbone.requires_grad_(not freeze_backbone).eval()
            blank = torch.zeros(1, len(self.moments("images")), size, size, 3, dtype=torch.uint8)
            with torch.no_grad():
                head["in_channels"] = self.encode(blank).shape[1]
        self.cls_head = build_part(head, TemporalHead)
        for part in self.cls_head.modules():
            if isinstance(part, TemporalHead):
                part.task = task_class(task, SequenceTask)
        if decoder and not issubclass(self.cls_head.task, PhaseTask):
            raise UserError(f"A decoder is for phases, not for {task}. Set model.decoder=None.")
        facts = {"num_classes": self.cls_head.num_classes, "causal": self.cls_head.causal}
        self.decoder = build_part(decoder, HMMDecoder, **facts) if decoder else None
        if self.decoder and self.cls_head.causal and not self.decoder.causal:
            raise UserError("model.decoder.causal follows from the head. Leave it unset.")
        self.train()

    def before_training(self, dataset: SurgeryDataset) -> None:
        if self.decoder is None:
            return
        if not isinstance(dataset, SurgicalSequenceDataset) or dataset.frames_per_sample:
            raise UserError("A decoder needs whole videos. Give it to the model of stage 2.")
        self.decoder.learn([dataset.targets_of(video_id)["label"] for video_id in dataset.videos])

    def decode(self, answers: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """One whole video's answers, each (T, ...), after the decoder, if there is one."""
        if self.decoder is None:
            return dict(answers)
        return {**answers, "probabilities": self.decoder(answers["probabilities"])}

    @property
    def reads_clips(self) -> bool:
        return isinstance(self.backbone, ClipStateEncoder)

    def load_stage(self, stage: nn.Module, *, saw_video: bool = False) -> None:
        if isinstance(stage, PhaseRecognizer) and stage.backbone and self.backbone:
            load_exactly(self.backbone, stage.backbone.state_dict(), "its encoder")
        elif isinstance(self.backbone, ClipStateEncoder):
            self.backbone.load_student(stage, saw_video)
        else:
            raise UserError("it holds no frame encoder")

    def moments(self, kind: str) -> np.ndarray:
        """The frames behind a second's features, in seconds from its start."""
        encoder = self.backbone
        return encoder.moments(kind) if isinstance(encoder, ClipStateEncoder) else np.zeros(1)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.freeze_backbone and self.backbone is not None:
            self.backbone.eval()
        return self

    def encode(self, frames: Tensor) -> Tensor:
        """Frames [n, H, W, 3], or [n, moments, H, W, 3], to float32 [n, channels]."""
        if self.backbone is None:
            raise UserError("This model holds no encoder. Give it features, not frames.")
        if frames.ndim == 5 and not self.reads_clips:
            frames = frames[:, 0]
        features = self.backbone(self.data_preprocessor.normalise(frames)).float()
        return features.flatten(2).mean(2) if features.ndim > 2 else features

    def forward(
        self, inputs: Sequence[Tensor], data_samples: OptSampleList = None, mode: str = "tensor"
    ) -> list[Tensor] | dict[str, Tensor] | SampleList:
        """Logits [T, classes] for each video, samples with `pred_score`, or losses."""
        samples, outputs = self.samples_for(mode, data_samples, len(inputs)), []
        for video, sample in zip(inputs, samples, strict=True):
            features = self.encode(video) if video.ndim > 2 else video
            seconds = torch.as_tensor(sample.get("seconds", range(len(video))))
            seconds = seconds.to(features.device, non_blocking=True)
            outputs.append(named_outputs(self.cls_head(features[None], seconds[None])))
        if mode == "tensor":
            return [output["logits"][0] for output in outputs]
        if mode == "loss":
            joined = {key: torch.cat([output[key] for output in outputs], 1) for key in outputs[0]}
            truths = [sample.truth.to_dict() for sample in samples]
            targets = {key: torch.cat([truth[key] for truth in truths])[None] for key in truths[0]}
            return self.cls_head.loss(joined, targets)
        for sample, output in zip(samples, outputs, strict=True):
            answers = {key: value[0] for key, value in self.cls_head.predict(output).items()}
            sample.undecoded_score, answers = answers["probabilities"], self.decode(answers)
            sample.answers, sample.pred_score = BaseDataElement(**answers), answers["probabilities"]
            sample.pred_label = sample.pred_score.argmax(-1)
        return samples
