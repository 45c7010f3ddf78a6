"""Class ids as people hold them: lists, tensors, and arrays with an axis to spare."""

from typing import Any

import numpy as np
import torch

from mmsurg.errors import UserError


def paired_ids(
    truth: Any, prediction: Any, whose: str, count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Two int arrays [moments], each below `count`. `whose` starts a message."""
    pair = (
        _ids(truth, f"{whose}: the truth", count),
        _ids(prediction, f"{whose}: the prediction", count),
    )
    if len(pair[0]) != len(pair[1]):
        raise UserError(
            f"{whose}: the truth has {len(pair[0])} moments, and the prediction {len(pair[1])}. "
            "Give one of each for every moment, with -1 where there is none."
        )
    return pair


def _ids(values: Any, name: str, count: int | None) -> np.ndarray:
    try:
        given = values.detach().cpu().double() if isinstance(values, torch.Tensor) else values
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(
            f"{name} is no array ({error}). Give a class id for each moment."
        ) from error
    if sum(size != 1 for size in array.shape) > 1:
        raise UserError(
            f"{name} has the shape {list(array.shape)}. Give one class id for each moment of one "
            "video: of probabilities, their argmax."
        )
    ids = array.ravel()
    if ids.dtype.kind not in "biuf" or not (np.isfinite(ids) & (ids == np.floor(ids))).all():
        raise UserError(f"{name} must be whole numbers: class ids from 0, or -1 for none.")
    if count is not None and ids.size and ids.max() >= count:
        raise UserError(f"{name} has the id {ids.max():g}. Number the classes 0 to {count - 1}.")
    return ids.astype(int, copy=False)
