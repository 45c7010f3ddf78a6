"""A SurgFUTR model's state, as one feature vector for each second."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.interfaces import FrameEncoder
from mmsurg.models.parts import build_part
from mmsurg.models.surgfutr.recognizer import StateChangeRecognizer
from mmsurg.models.weights import load_exactly
from mmsurg.tasks.clips import clip_moments, frame_offsets


@MODELS.register_module()
class ClipStateEncoder(FrameEncoder):
    """Clips [n, 3, T, H, W] to the mean of their centroids beside the decoder's class embeddings.

    `student` is the settings of a model from surgfutr/ that does not see the future.
    """

    knows_video: Tensor

    def __init__(self, *, student: Mapping[str, Any], num_frames: int = 8, size: int = 224) -> None:
        super().__init__()
        self.num_frames, self.size = num_frames, size
        self.student = build_part(student, StateChangeRecognizer, num_frames=num_frames, size=size)
        if self.student.predicts_from_future:
            raise UserError("A teacher sees the future. Give the forecaster a student.")
        self.register_buffer("knows_video", torch.tensor(False))

    def load_student(self, stage: nn.Module, saw_video: bool) -> None:
        if type(stage) is not type(self.student) or stage.token_shape != self.student.token_shape:
            raise UserError(f"it is not a {type(self.student).__name__} for clips of this shape")
        load_exactly(self.student, stage.state_dict(), "it")
        # Settings such as the neck's sharpness show in no weight, but in any answer.
        shape, device = (1, 1, 3, self.num_frames, self.size, self.size), self.knows_video.device
        clips = torch.arange(math.prod(shape), device=device).square().sin().view(shape)
        with torch.no_grad():
            ours, theirs = (model.to(device).eval()(clips) for model in (self.student, stage))
        if not torch.allclose(ours, theirs, atol=1e-4):
            raise UserError("its neck or its read-out has other settings")
        self.knows_video.fill_(saw_video)

    def moments(self, kind: str) -> np.ndarray:
        return clip_moments(frame_offsets(kind if self.knows_video else "images", self.num_frames))

    def forward(self, clips: Tensor) -> Tensor:
        state = self.student.features(clips[:, None])
        embedding = self.student.cls_head(state).embedding
        return torch.cat([state.float().flatten(2).mean(2), embedding.flatten(1)], 1)
