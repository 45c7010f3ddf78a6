"""A model's frame encoder, as the feature cache and the predictor use it."""

import copy
import hashlib
from functools import cached_property
from threading import Lock

import numpy as np
import torch
from torch import nn

from mmsurg.errors import UserError
from mmsurg.files import digest_of
from mmsurg.models.phase_recognizer import PhaseRecognizer
from mmsurg.ops.precision import cast_linear_weights
from mmsurg.upstream.mixed_precision import DTYPES, choose_dtype, require_dtype
from mmsurg.user_code import source_files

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


class FeatureExtractor:
    """uint8 RGB [n, moments, size, size, 3] to float32 [n, channels], from any thread.

    Args:
        model: A `PhaseRecognizer` with a backbone.
        dtype: The backbone's precision. See `inference_dtype`.
        in_place: Cast the model's own weights to `dtype`, and not those of a copy.
    """

    def __init__(self, model: nn.Module, dtype: str | None = None, in_place: bool = False) -> None:
        if not isinstance(model, PhaseRecognizer) or model.backbone is None:
            raise UserError(
                "This model has no frame encoder. Give a checkpoint of an encoder config, or of a "
                "causal or contextual one that was trained on videos."
            )
        self.channels, self.device = model.cls_head.in_channels, next(model.parameters()).device
        self.dtype, self._lock = inference_dtype(model.backbone, dtype), Lock()
        # The head is not copied.
        self.model = (
            model if in_place else copy.deepcopy(model, {id(model.cls_head): model.cls_head})
        )
        self._backbone = self.model.get_submodule("backbone")
        self._backbone.eval()
        if not model.reads_clips:
            cast_linear_weights(self._backbone, DTYPES[self.dtype])
        frames = 8 if self.device.type == "cpu" else 128
        self.batch_size = max(frames // len(self.moments("images")), 1)

    def moments(self, kind: str) -> np.ndarray:
        return self.model.moments(kind)

    @cached_property
    def key(self) -> str:
        """Equal only for extractors that give the same features."""
        code = source_files({type(module) for module in self._backbone.modules()}).values()
        return digest_of([self.key_of_0_3, self.model.backbone_settings, [f.digest for f in code]])

    @cached_property
    def key_of_0_3(self) -> str:
        """It misses settings that show neither in the weights nor in the printed layers."""
        return digest_of([*self._contents(torch.float32), self.dtype])

    def describe(self, dtype: str, *, crop_borders: bool = False) -> dict[str, str]:
        """The keys that features made in `dtype` have. `weights` is equal in float32 and bf16."""
        weights = digest_of([self._contents(torch.bfloat16), self.model.backbone_settings])
        keys = {"weights": weights} | ({"encoder": self.key_of_0_3} if dtype == self.dtype else {})
        return {name: f"{key}-cropped" for name, key in keys.items()} if crop_borders else keys

    def _contents(self, rounding: torch.dtype) -> list[object]:
        weights, constants = hashlib.sha256(), self.model.data_preprocessor.buffers()
        for tensor in (*self._backbone.state_dict().values(), *constants):
            weights.update(tensor.to(rounding).float().cpu().contiguous().numpy().tobytes())
        shape = [self.model.size, self.moments("video").tolist()]
        return [weights.hexdigest(), repr(self._backbone), shape]

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        with self._lock, torch.inference_mode(), mixed_precision(self.device, self.dtype):
            features = self.model.encode(torch.from_numpy(frames)).cpu().numpy()
        if not np.isfinite(features).all():
            raise UserError("The encoder gives NaN: its training diverged. Lower its rate.")
        return features
