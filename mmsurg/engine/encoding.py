"""A model's frame encoder, as the feature cache uses it."""

import hashlib
from threading import Lock
from typing import Any

import numpy as np
import torch

from mmsurg.errors import UserError
from mmsurg.files import digest_of
from mmsurg.upstream.mixed_precision import DTYPES, choose_dtype, require_dtype


class FrameEncoder:
    """uint8 RGB [n, size, size, 3] to float32 [n, channels], from any thread.

    It runs in `dtype`, by default bf16 where the model's device has it.
    """

    def __init__(self, model: Any, dtype: str | None = None) -> None:
        if getattr(model, "backbone", None) is None or not hasattr(model, "encode"):
            raise UserError(
                "This model has no frame encoder. Give a checkpoint of an encoder config, or of a "
                "causal or contextual one that was trained on videos."
            )
        self.model, self.channels = model, model.cls_head.in_channels
        self.device = next(model.parameters()).device
        self.dtype = require_dtype(dtype or choose_dtype(self.device.type, wants_amp=False))
        self.batch_size = 8 if self.device.type == "cpu" else 128
        self._lock = Lock()

        weights = hashlib.sha256()
        for tensor in (*model.backbone.state_dict().values(), *model.data_preprocessor.buffers()):
            weights.update(tensor.float().cpu().contiguous().numpy().data)
        self.key = digest_of([weights.hexdigest(), repr(model.backbone), model.size, self.dtype])

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        precision = torch.autocast(self.device.type, DTYPES[self.dtype], self.dtype != "float32")
        with self._lock, torch.inference_mode(), precision:
            self.model.backbone.eval()
            features = self.model.encode(torch.from_numpy(frames)).cpu().numpy()
        if not np.isfinite(features).all():
            raise UserError(
                "The encoder gives NaN: its training diverged. Lower its learning rate."
            )
        return features
