"""Reading and writing weight files safely, and loading them only where they fit."""

import pickle
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
from mmengine.utils import apply_to
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from mmsurg.errors import UserError, listing
from mmsurg.files import atomic_path, digest_of
from mmsurg.upstream.checkpoint_allow_list import load_safely


def is_url(location: str | Path) -> bool:
    return str(location).startswith(("http://", "https://"))


def local_copy(location: str | Path) -> Path:
    """The file itself or, for a URL, its download in torch's hub folder."""
    if not is_url(location):
        return Path(location).expanduser()
    url = str(location)
    # The digest keeps apart two addresses that end in the same name.
    name = f"{digest_of(url)[:8]}-{Path(urlparse(url).path).name}"
    path = Path(torch.hub.get_dir(), "checkpoints", name)
    if not path.is_file():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise UserError(
                f"Cannot download {url} ({error}). Fetch it on another machine and give its path, "
                "as in --cfg-options model.backbone.pretrained=FILE (None starts from random "
                "weights)."
            ) from error
    return path


def read_weight_file(location: str | Path, *, foreign: bool = False) -> dict[str, Any]:
    """A checkpoint's contents, with its tensors under `state_dict`. No code in it is run.

    A `foreign` file may also hold the command line that it was trained with.
    """
    path = local_copy(location)
    if not path.is_file():
        raise UserError(f"{path}: no such checkpoint file. Check the path.")
    try:
        if path.suffix == ".safetensors":
            return {"state_dict": load_file(path)}
        contents = load_safely(path, [Namespace] if foreign else [])
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path}: not a checkpoint, or one with objects other than tensors and plain data, "
            "which could run code. If you trust it, save its state_dict alone and use that."
        ) from error
    except (RuntimeError, OSError, EOFError, KeyError, IndexError, SafetensorError) as error:
        raise UserError(f"{path}: the checkpoint is damaged or cut off. Copy it again.") from error
    if not isinstance(contents, dict):
        raise UserError(f"{path}: holds no named weights. Give a checkpoint or a state_dict.")
    return contents if "state_dict" in contents else {"state_dict": contents}


def write_weight_file(path: Path, contents: Mapping[str, Any]) -> None:
    with atomic_path(path) as partial, partial.open("wb") as file:
        try:
            torch.save(apply_to(contents, torch.is_tensor, torch.Tensor.cpu), file)
        except RuntimeError as error:
            # torch buries a full disk under an error of its own.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def load_exactly(module: nn.Module, weights: Mapping[str, Tensor], origin: str | Path) -> None:
    """Load `weights`, refusing any that are missing, extra or of another shape."""
    own = module.state_dict()
    faults = {
        "missing": [key for key in own if key not in weights],
        "not in the model": [key for key in weights if key not in own],
        "of another shape": [
            f"{key} {list(weights[key].shape)} for {list(own[key].shape)}"
            for key in own
            if key in weights and weights[key].shape != own[key].shape
        ],
    }
    if found := [f"{fault}: {listing(keys, 3)}" for fault, keys in faults.items() if keys]:
        raise UserError(
            f"{origin} does not fit {type(module).__name__}. Weights {'; '.join(found)}. "
            "Give a file made for this model, or the config that the file was trained with."
        )
    if damaged := [key for key, tensor in weights.items() if tensor.isnan().any()]:
        raise UserError(
            f"{origin} has NaN weights, in {listing(damaged, 3)}: its training diverged. Train it "
            "again with a lower optim_wrapper.optimizer.lr."
        )
    module.load_state_dict(weights)
