"""The forms in which a task presents a model's outputs: labels, captions and report panels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

# A model's outputs by name. Row t is second t, and is NaN if that second has no frame.
Values = Mapping[str, np.ndarray]
# For each column of labels: the class id at each second, or -1, and the class names.
Decoded = dict[str, tuple[np.ndarray, list[str]]]


class Ribbon(NamedTuple):
    """A report panel with one class for each second: `ids` [seconds] into `names`, or -1."""

    title: str
    ids: np.ndarray
    names: Sequence[str]


class Curve(NamedTuple):
    """A report panel of `values` [seconds], from 0 to `top`, perhaps with a band and the truth."""

    title: str
    values: np.ndarray
    unit: str
    top: float
    band: tuple[np.ndarray, np.ndarray] | None = None
    truth: np.ndarray | None = None


class Strips(NamedTuple):
    """A report panel with a strip for each class: `strengths` [seconds, classes], from 0 to 1."""

    title: str
    strengths: np.ndarray
    names: Sequence[str]


Panel = Ribbon | Curve | Strips


def has_output(values: Values) -> np.ndarray:
    """bool [seconds]."""
    first = next(iter(values.values()))
    return ~np.isnan(first.reshape(len(first), -1)[:, 0])


def name_each(ids: np.ndarray, texts: Sequence[str]) -> list[str]:
    """The text of each id, and none for -1."""
    return [texts[index] if index >= 0 else "" for index in ids.tolist()]


def list_present(title: str, is_present: np.ndarray, names: Sequence[str]) -> list[str]:
    """For bool [seconds, classes], a line for each second that lists the classes present."""
    return [f"{title}: {', '.join(np.array(names)[r])}" if r.any() else "" for r in is_present]
