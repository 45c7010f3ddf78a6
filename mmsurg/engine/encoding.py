"""A model's frame encoder, as the feature cache and the predictor use it."""

import copy
import hashlib
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import nn

from mmsurg.errors import UserError
from mmsurg.files import digest_of
from mmsurg.ops.precision import narrow_linear_layers
from mmsurg.upstream.mixed_precision import DTYPES, choose_dtype, require_dtype

# A smaller backbone is no quicker in bf16.
_PARAMETERS_WORTH_BF16 = 5_000_000


def inference_dtype(model: nn.Module, dtype: str | None) -> str:
    """`dtype` or, by default, bf16 where the device has it and the model gains from it."""
    parameters = list(model.parameters())
    is_large = sum(p.numel() for p in parameters) > _PARAMETERS_WORTH_BF16
    best = choose_dtype(parameters[0].device.type, wants_amp=False) if is_large else "float32"
    return require_dtype(dtype or best)


def mixed_precision(device: torch.device, dtype: str) -> torch.autocast:
    is_mixed = dtype != "float32"
    return torch.autocast(device.type, DTYPES[dtype] if is_mixed else None, enabled=is_mixed)


class FrameEncoder:
    """uint8 RGB [n, moments, size, size, 3] to float32 [n, channels], from any thread.

    It works on a copy of the model unless it is told that it `owns` it.
    """

    def __init__(self, model: Any, dtype: str | None = None, *, owns: bool = False) -> None:
        if getattr(model, "backbone", None) is None or not hasattr(model, "encode"):
            raise UserError(
                "This model has no frame encoder. Give a checkpoint of an encoder config, or of a "
                "causal or contextual one that was trained on videos."
            )
        self.channels = model.cls_head.in_channels
        self.device = next(model.parameters()).device
        self.dtype = inference_dtype(model.backbone, dtype)
        # The head is not copied.
        self.model = model if owns else copy.deepcopy(model, {id(model.cls_head): model.cls_head})
        self.model.backbone.eval()
        if not hasattr(model.backbone, "take"):
            narrow_linear_layers(self.model.backbone, DTYPES[self.dtype])
        frames = 8 if self.device.type == "cpu" else 128
        self.batch_size = max(frames // len(self.moments("images")), 1)
        self._lock = Lock()

    def moments(self, kind: str) -> np.ndarray:
        return self.model.moments(kind)

    @cached_property
    def key(self) -> str:
        model, weights = self.model, hashlib.sha256()
        for tensor in (*model.backbone.state_dict().values(), *model.data_preprocessor.buffers()):
            weights.update(tensor.float().cpu().contiguous().numpy().tobytes())
        shape = [model.size, self.moments("video").tolist()]
        return digest_of([weights.hexdigest(), repr(model.backbone), shape, self.dtype])

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        with self._lock, torch.inference_mode(), mixed_precision(self.device, self.dtype):
            features = self.model.encode(torch.from_numpy(frames)).cpu().numpy()
        if not np.isfinite(features).all():
            raise UserError("The encoder gives NaN: its training diverged. Lower its rate.")
        return features
