"""A checkpoint's model as the functions from frames to outputs that predicting and streams use."""

import copy
from functools import cached_property
from typing import cast

import numpy as np
import torch
from mmengine.device import get_device
from torch import Tensor

from mmsurg.checkpoints import Checkpoint
from mmsurg.errors import UserError, listing
from mmsurg.models import PhaseRecognizer, SSMBlock, TemporalHead
from mmsurg.models.feature_extractor import FeatureExtractor, inference_dtype, mixed_precision
from mmsurg.models.interfaces import ClipRecognizer
from mmsurg.ops.heap import keep_free_memory
from mmsurg.ops.precision import cast_linear_weights
from mmsurg.prediction.clip_model import ClipModel
from mmsurg.prediction.stream_step import StreamStep
from mmsurg.tasks import ClipTask, Task
from mmsurg.testing import check_unless_shipped
from mmsurg.upstream.mixed_precision import DTYPES


class Pipeline:
    """A clip model has `clips`. Any other has a `head` and, if it reads frames, an `encoder`.

    Args:
        checkpoint: One that mmsurg saved.
        device: By default a GPU, if there is one.
        dtype: The backbone's: by default bf16 where that is quicker, and else float32.
    """

    def __init__(
        self, checkpoint: Checkpoint, *, device: str | None = None, dtype: str | None = None
    ) -> None:
        keep_free_memory()
        model = checkpoint.build_model().requires_grad_(False)
        if not isinstance(model, ClipRecognizer | PhaseRecognizer):
            raise UserError(f"{checkpoint.path} is not one of mmsurg's own recognizers.")
        self.model: ClipRecognizer | PhaseRecognizer = model
        try:
            model.to(device or get_device())
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"The device {device} cannot be used ({error}). Try cpu.") from error
        self.record, self.digest = checkpoint.require_record(), checkpoint.digest
        self.task = Task.from_settings(self.record["task"])
        self.shrink, self.device = checkpoint.shrink, next(model.parameters()).device
        self.dtype = inference_dtype(model.backbone or model, dtype)
        self.clips: ClipModel | None = None
        self.encoder: FeatureExtractor | None = None
        if isinstance(model, ClipRecognizer) and isinstance(self.task, ClipTask):
            self.clips = ClipModel(model, self.task, self.record).to(self.device)
        elif model.backbone is not None:
            self.encoder = FeatureExtractor(model, self.dtype, in_place=True)

    @property
    def head(self) -> TemporalHead:
        return cast(PhaseRecognizer, self.model).cls_head

    @cached_property
    def stream_step(self) -> StreamStep:
        """The head, checked, and with its state-space layers' matrices in `dtype`."""
        check_unless_shipped(self.head)
        head = self.head if self.dtype == "float32" else copy.deepcopy(self.head)
        for block in (module for module in head.modules() if isinstance(module, SSMBlock)):
            cast_linear_weights(block, DTYPES[self.dtype])
        return StreamStep(head, cast(PhaseRecognizer, self.model).decoder)

    def require_causal(self, action: str) -> None:
        if self.clips.sees_future if self.clips else not self.head.causal:
            kind, instead = (
                ("a teacher", "its student") if self.clips else ("contextual", "a causal one")
            )
            raise UserError(
                f"This model cannot {action}: it is {kind}, so each answer depends on frames that "
                f"are still to come. Use {instead}, or predict on the finished video."
            )

    def moments(self, kind: str) -> np.ndarray:
        """The frames behind a second's answer, in seconds from its start."""
        return (self.clips or self.model).moments(kind)

    def encode(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        """For [n, moments, size, size, 3]: a clip model's outputs, or else the `features`."""
        if self.encoder:
            return {"features": self.encoder(frames)}
        if self.clips is None:
            raise UserError(
                "This model was trained on features of your own, and holds no encoder. Give it "
                "such features, as a .npy file."
            )
        with torch.inference_mode(), mixed_precision(self.device, self.dtype):
            return as_arrays(self.clips(torch.from_numpy(frames).to(self.device)))

    def notes(self, kind: str) -> list[str]:
        """What a reader of the answers should know."""
        notes = self.task.notes() + (self.clips.notes(kind) if self.clips else self.head.notes())
        if isinstance(self.model, PhaseRecognizer) and self.model.decoder:
            notes += self.model.decoder.notes()
        if absent := self.record.get("absent_classes"):
            notes.append(f"The model was trained without an example of {listing(absent, 30)}.")
        return notes


def as_arrays(outputs: dict[str, Tensor]) -> dict[str, np.ndarray]:
    arrays = {name: value.cpu().numpy() for name, value in outputs.items()}
    if any(np.isnan(values).any() for values in arrays.values()):
        raise UserError("The model predicts NaN: its training diverged. Train it at a lower rate.")
    return arrays
