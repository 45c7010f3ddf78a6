"""Keeping a piece of a model out of mixed precision."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def in_float32(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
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
