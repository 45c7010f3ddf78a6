"""torch's `weights_only` loader refuses mmengine's own checkpoints, for their log history."""

from collections.abc import Callable
from functools import wraps
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import checkpoint
from mmengine.runner.checkpoint import CheckpointLoader

_STATISTICS = ("min", "max", "mean", "current")


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Stands in for `getattr`, which in full would let a file reach any object."""
    if owner is not HistoryBuffer or name not in _STATISTICS:
        raise UnpicklingError(f"The checkpoint asks for the attribute {name!r} of {owner!r}.")
    return getattr(HistoryBuffer, name)


def _allowed() -> list[Any]:
    rebuilders = (np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0])
    return [
        HistoryBuffer,
        (_history_statistic, "builtins.getattr"),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
        # numpy 2 moved these, and a file names the place that its writer knew.
        *(
            (function, f"numpy.{core}.multiarray.{function.__name__}")  # type: ignore[union-attr]
            for function in rebuilders
            for core in ("core", "_core")
        ),
    ]


def _with_allow_list(load: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(load)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        # Leaving the block removes its entries, so those that the user allowed stay out of it.
        known = torch.serialization.get_safe_globals()
        with torch.serialization.safe_globals([e for e in _allowed() if e not in known]):
            return load(*args, **kwargs)

    return wrapper


def apply() -> None:
    CheckpointLoader.register_scheme("", _with_allow_list(checkpoint.load_from_local), force=True)
