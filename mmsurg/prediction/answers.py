"""What a model says about a whole video, and about one second."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmsurg.tasks import Task
from mmsurg.tasks.outputs import Decoded, Values, has_output


@dataclass(frozen=True)
class _Named:
    """Each of the `values` is an attribute too. docs/prediction.md lists them by task."""

    task: Task = field(repr=False)
    values: Values

    def __getattr__(self, name: str) -> np.ndarray:
        values = vars(self).get("values", {})
        if name not in values:
            raise AttributeError(f"This model gives {', '.join(values)}, and no {name}.")
        return values[name]

    @property
    def classes(self) -> list[str]:
        """The names that go with `probabilities`."""
        return self.task.classes


@dataclass(frozen=True)
class Answer(_Named):
    second: int

    def plain(self) -> dict[str, Any]:
        """JSON data: the second, the decoded labels, and every value."""
        alone = Prediction(self.task, {name: value[None] for name, value in self.values.items()})
        labels = {k: names[i] if i >= 0 else None for k, ((i,), names) in alone.labels().items()}
        values = {name: rounded(value) for name, value in self.values.items()}
        return {"second": self.second, **labels, **values}


@dataclass(frozen=True)
class Prediction(_Named):
    """Row t of each value is second t, and is NaN if that second has no frame.

    `checkpoint` is the SHA-256 of the file that the model came from.
    """

    notes: Sequence[str] = ()
    checkpoint: str = ""

    def __len__(self) -> int:
        return len(self.has_answer)

    @property
    def has_answer(self) -> np.ndarray:
        return has_output(self.values)

    def at(self, second: int) -> Answer:
        return Answer(self.task, {name: rows[second] for name, rows in self.values.items()}, second)

    def masked(self, labels: np.ndarray) -> np.ndarray:
        """Labels [seconds, ...] with -1 where there is no answer."""
        return np.where(self.has_answer, labels.T, -1).T

    def labels(self) -> Decoded:
        """The task's decoded labels, by the name of their column."""
        decoded = self.task.decode(self.values).items()
        return {k.replace(" ", "_"): (self.masked(ids), names) for k, (ids, names) in decoded}

    def captions(self) -> np.ndarray:
        """One text for each second, empty where there is no answer."""
        lines = zip(self.has_answer, *self.task.captions(self.values), strict=True)
        texts = ["\n".join(filter(None, texts)) if shown else "" for shown, *texts in lines]
        return np.array(texts, object)


def rounded(values: np.ndarray) -> Any:
    return values.astype(float).round(6).tolist()
