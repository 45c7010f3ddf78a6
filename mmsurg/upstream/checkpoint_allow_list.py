"""torch's `weights_only` loader refuses mmengine's own checkpoints, for their log history."""

from collections.abc import Callable, Sequence
from pathlib import Path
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


def _allowing(more: Sequence[Any] = ()) -> Any:
    # Leaving the block removes its entries, so those that the user allowed stay out of it.
    known = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([e for e in (*_allowed(), *more) if e not in known])


def load_safely(path: Path, more: Sequence[Any]) -> Any:
    """Whatever the environment says: TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD is a common workaround."""
    with _allowing(more):
        return torch.load(path, "cpu", weights_only=True)


def _load_from_local(*args: Any, **kwargs: Any) -> Any:
    with _allowing():
        return checkpoint.load_from_local(*args, **kwargs)


def apply() -> None:
    CheckpointLoader.register_scheme("", _load_from_local, force=True)
