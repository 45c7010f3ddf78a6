"""What a model says about a whole video, and about one second."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class _Named:
    """Each of the `values` is an attribute too. docs/prediction.md lists them by task."""

    task: Mapping[str, Any] = field(repr=False)
    values: Mapping[str, np.ndarray]

    def __getattr__(self, name: str) -> np.ndarray:
        values = vars(self).get("values", {})
        if name not in values:
            raise AttributeError(f"This model gives {', '.join(values)}, and no {name}.")
        return values[name]

    @property
    def classes(self) -> list[str]:
        """The names that go with `probabilities`."""
        return list(self.task.get("outputs") or self.task["classes"])


@dataclass(frozen=True)
class Answer(_Named):
    second: int


@dataclass(frozen=True)
class Prediction(_Named):
    """Row t of each value is second t, and is NaN if that second has no frame."""

    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def has_answer(self) -> np.ndarray:
        return ~np.isnan(next(iter(self.values.values())).reshape(len(self), -1)[:, 0])

    def at(self, second: int) -> Answer:
        return Answer(self.task, {name: rows[second] for name, rows in self.values.items()}, second)
