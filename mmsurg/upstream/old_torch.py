"""What torch 2.1, which existing mmaction2 projects have, lacks or does unsafely."""

import tarfile
import zipfile
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from torch import Tensor, nn

# From here on `weights_only` is the default, takes an allow-list, and covers every kind of file.
HAS_SAFE_LOADER = torch.__version__ >= "2.6"
HAS_FUSED_CPU_OPTIMIZERS = torch.__version__ >= "2.4"


def load_plain_data(path: Path) -> Any:
    """Tensors and plain data. An old `weights_only` runs the code in tar and TorchScript files."""
    is_script = False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            is_script = any(name.lower().endswith("constants.pkl") for name in archive.namelist())
    if is_script or tarfile.is_tarfile(path):
        raise UnpicklingError("The file is a tar or TorchScript archive.")
    return torch.load(path, "cpu", weights_only=True)


def _rms_norm(x: Tensor, shape: Any, weight: Tensor | None = None, eps: float = 0) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    normed = wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt()
    return (normed if weight is None else normed * weight).to(x.dtype)


class _RMSNorm(nn.Module):
    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), eps

    def forward(self, x: Tensor) -> Tensor:
        return _rms_norm(x, None, self.weight, self.eps)


rms_norm: Any = getattr(nn.functional, "rms_norm", _rms_norm)
RMSNorm: Any = getattr(nn, "RMSNorm", _RMSNorm)
