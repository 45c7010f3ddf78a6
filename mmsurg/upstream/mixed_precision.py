"""mmengine's AmpOptimWrapper asserts a GPU, and `train.py --amp` accepts no other name."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from mmaction.registry import OPTIM_WRAPPERS
from mmengine import optim
from mmengine.device import get_device
from mmengine.logging import print_log

from mmsurg.errors import UserError, listing

DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16, "float32": torch.float32}


def has_native_bf16(device: str) -> bool:
    """Emulated bf16 works almost anywhere, but is slower than float32."""
    if device == "cuda":
        return torch.version.hip is not None or torch.cuda.get_device_capability()[0] >= 8
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def choose_dtype(device: str, wants_amp: bool) -> str:
    if has_native_bf16(device):
        return "bfloat16"
    return "float16" if device == "cuda" and wants_amp else "float32"


def require_dtype(name: str) -> str:
    if name not in DTYPES:
        raise UserError(f"optim_wrapper.dtype must be one of {listing(DTYPES)}, not {name!r}.")
    return name


def training_dtype(wrapper: Mapping[str, Any]) -> str:
    """The precision that an optimizer wrapper with these settings trains in."""
    if "Amp" not in str(wrapper.get("type")):
        return "float32"
    # train.py's --amp shows itself only by setting loss_scale.
    wants_amp = wrapper.get("loss_scale") is not None
    return require_dtype(wrapper.get("dtype") or choose_dtype(get_device(), wants_amp))


def for_any_device(settings: Any) -> Any:
    """An optimizer wrapper's settings as mmsurg's runner takes them."""
    if not isinstance(settings, dict) or "optimizer" not in settings:
        return settings
    settings = copy.deepcopy(settings)
    if settings.get("type") == "AmpOptimWrapper":
        settings["type"] = AnyDeviceAmpOptimWrapper.__name__
    return settings


# mmaction2's registry is searched before mmengine's, so this stands in for the stock name.
@OPTIM_WRAPPERS.register_module("AmpOptimWrapper")
def stock_where_it_works(**options: Any) -> optim.AmpOptimWrapper:
    """On a GPU, other configs keep the stock class, and with it float16 and their results."""
    return (AnyDeviceAmpOptimWrapper if get_device() == "cpu" else optim.AmpOptimWrapper)(**options)


@OPTIM_WRAPPERS.register_module()
class AnyDeviceAmpOptimWrapper(optim.AmpOptimWrapper):
    """bf16 where the device has it, else float32. `--amp` gives float16 on an older GPU."""

    def __init__(
        self, loss_scale: str | float | dict | None = None, dtype: str | None = None, **options: Any
    ) -> None:
        self.device = get_device()
        dtype = training_dtype({"type": type(self), "loss_scale": loss_scale, "dtype": dtype})
        if dtype == "float16" and self.device != "cpu":
            super().__init__(loss_scale=loss_scale or "dynamic", dtype=dtype, **options)
        else:
            optim.OptimWrapper.__init__(self, **options)
            self.loss_scaler = torch.amp.GradScaler("cpu", enabled=dtype == "float16")
            self._scale_update_param = None
            self.cast_dtype = DTYPES[dtype]
        print_log(f"Training in {dtype}.", logger="current")

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        is_mixed = self.cast_dtype != torch.float32
        with (
            optim.OptimWrapper.optim_context(self, model),
            torch.autocast(self.device, self.cast_dtype) if is_mixed else nullcontext(),
        ):
            yield

    def load_state_dict(self, state_dict: dict) -> None:
        # A run that saved no loss scale may be resumed on a GPU that needs one.
        super().load_state_dict({k: v for k, v in state_dict.items() if k != "loss_scaler" or v})
