"""Putting a piece of a model in one precision, whatever autocast says."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch


def in_float32[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Run `function` with autocast off and its half-precision tensors widened to float32."""

    def widen(value: Any) -> Any:
        is_half = torch.is_tensor(value) and value.dtype in (torch.float16, torch.bfloat16)
        return value.float() if is_half else value

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Result:
        device = next(value.device for value in (*args, *kwargs.values()) if torch.is_tensor(value))
        with torch.autocast(device.type, enabled=False):
            return function(*map(widen, args), **{key: widen(kwargs[key]) for key in kwargs})

    return wrapper


def autocast_dtype(device: torch.device) -> torch.dtype:
    """The precision in which a matrix product runs there now."""
    blank = torch.empty(0, 0, device=device)
    return (blank @ blank).dtype


def cast_linear_weights(module: torch.nn.Module, dtype: torch.dtype) -> None:
    """Round the weights once, as autocast otherwise does on every call."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.Linear) and layer.weight.dtype != dtype:
            layer.to(dtype)
