"""The interface of a task, and the registry of tasks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from mmsurg.errors import UserError, listing
from mmsurg.ops.losses import labelled_cross_entropy
from mmsurg.scores.resampling import Draws, Scores
from mmsurg.tasks.clips import ClipSampler, Setting
from mmsurg.tasks.outputs import Curve, Decoded, Panel, Ribbon, Values, name_each
from mmsurg.tasks.tracks import Tracks, as_multi_label, at_seconds

CONSTANT, CLOCK = "Best constant", "Clock"


class Task(ABC):
    """Everything that depends on what a model is asked. The defaults suit a classifier.

    Subclass `SequenceTask` or `ClipTask`, and decorate the class with `register_task`.

    Args:
        settings: Plain data, as checkpoints and results store it: the task's `name`, the
            `dataset`, `track` and `classes`, and the task's own settings. `task[key]` reads one.
    """

    name: ClassVar[str]
    # The heading of a report.
    title: ClassVar[str]

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = dict(settings)
        self.is_published = settings.get("protocol") == "published"

    def __getitem__(self, key: str) -> Any:
        return self.settings[key]

    @staticmethod
    def from_settings(settings: Mapping[str, Any]) -> Task:
        return task_class(settings["name"], Task)(settings)

    @property
    def track(self) -> str:
        return self["track"]

    @property
    def classes(self) -> list[str]:
        """The names of the classes that the model tells apart."""
        return list(self["classes"])

    def head_settings(self) -> dict[str, Any]:
        """Fills in what a config leaves out of `model.cls_head`."""
        return {"num_classes": len(self.classes)}

    def examples(self, targets: np.ndarray) -> np.ndarray:
        """bool [samples, classes]: which classes each training target is an example of."""
        return as_multi_label(targets, len(self.classes)) == 1

    def fit_blind(self, times: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        """Baselines that see no picture, by name, from the training samples."""
        return {CONSTANT: targets.mean(0)}

    def predict_blind(self, name: str, fitted: Any, times: np.ndarray) -> np.ndarray:
        """What the baseline `name` predicts at `times`."""
        return np.broadcast_to(fitted, (len(times), *np.shape(fitted)))

    @abstractmethod
    def scores(self, prediction: np.ndarray, target: np.ndarray, draws: Draws, **on: Any) -> Scores:
        """Each score for each draw of videos. `on` has each row's `time` and `horizon`."""

    @abstractmethod
    def score_columns(self) -> list[str]:
        """The scores that a table shows, the main one first."""

    def output_columns(self, output: str) -> list[str]:
        """The CSV's header for the numbers that one of the model's outputs has in a second."""
        if output == "probabilities":
            return [f"p:{self.track}:{name}" for name in self.classes]
        return [output]

    def decode(self, values: Values) -> Decoded:
        """The labels that the outputs stand for. They become CSV columns and JSON segments."""
        return {self.track: (values["probabilities"].argmax(-1), self.classes)}

    def predicted_track(self, values: Values) -> np.ndarray | None:
        """The model's estimate of its own label track, if it makes one."""
        decoded = self.decode(values)
        return decoded[self.track][0] if self.track in decoded else None

    def captions(self, values: Values) -> list[Sequence[str]]:
        """The lines of the subtitles. Each has a text, which may be empty, for every second."""
        return [name_each(*labels) for labels in self.decode(values).values()]

    def panels(self, values: Values, truth: np.ndarray | None) -> list[Panel]:
        """The report's timeline. `truth` is the label track, which the report draws itself."""
        title, labels = next(iter(self.decode(values).items()))
        confidence = Curve("Confidence", 100 * values["probabilities"].max(-1), "%", 100)
        return [Ribbon(title.capitalize(), *labels), confidence]

    def diagnose(self, validation: Mapping[str, float]) -> list[str]:
        """What is wrong with a run that has these validation scores, and what to try."""
        return []

    def notes(self) -> list[str]:
        """What a reader of the outputs should know."""
        return []


class ClipTask(Task):
    """A task that is answered from one clip. A `ClipSampler` gives its samples and settings.

    `head_settings` names the `type` of its head, which carries the loss.
    """

    # The name of the model's one output.
    output: ClassVar[str] = "probabilities"

    @property
    def told_horizons(self) -> Sequence[int]:
        """The horizons that the head is told, if any. It answers once for each."""
        return ()

    def stock_label(self, target: np.ndarray) -> np.ndarray | int:
        """A target as mmaction2's own transforms and heads expect it."""
        return target

    def forecaster_output(self, role: str) -> str | None:
        """The forecaster's output that answers this task for its "phase" or "step", if any."""
        return None


class SequenceTask(Task):
    """A task that is answered for every second of a video, by any `TemporalHead`."""

    # The entry of `targets` that the blind baselines are fitted to.
    blind_target: ClassVar[str] = "label"

    @classmethod
    def configure(cls, setting: Setting, horizons: Sequence[float] | None) -> dict[str, Any]:
        """The task's own settings for a dataset."""
        return {}

    @property
    def tracks(self) -> list[str]:
        """The label tracks that the targets come from."""
        return [self.track]

    def targets(self, tracks: Tracks, seconds: np.ndarray) -> dict[str, np.ndarray]:
        """One surgery's targets at `seconds`, by name. `loss` is given "label"."""
        return {"label": at_seconds(tracks[self.track], seconds)}

    @staticmethod
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        """The mean over the labelled seconds, for logits [B, T, classes]."""
        return labelled_cross_entropy(logits, labels)

    @staticmethod
    def probabilities(logits: Tensor) -> Tensor:
        return logits.softmax(-1)


TASKS: dict[str, type[Task]] = {}


def register_task[SomeTask: Task](task: type[SomeTask]) -> type[SomeTask]:
    """A decorator that lets configs, checkpoints and results name the task."""
    if TASKS.get(task.name, task).__module__ != task.__module__:
        raise UserError(f"There is a task {task.name} already. Give yours another name.")
    TASKS[task.name] = task
    return task


def task_class[SomeTask: Task](name: str, kind: type[SomeTask]) -> type[SomeTask]:
    """The registered task of this name, which must be a subclass of `kind`."""
    known = {key: task for key, task in TASKS.items() if issubclass(task, kind)}
    if name not in known:
        raise UserError(
            f"There is no such task as {name!r} here. Use one of {listing(sorted(known))}, or "
            "import the module that registers it."
        )
    return known[name]


def clip_task(sampler: ClipSampler, dataset: str, setting: Setting) -> ClipTask:
    """The task whose samples and targets the sampler gives."""
    settings = setting.of_dataset(dataset) | sampler.task(setting)
    return task_class(settings["name"], ClipTask)(settings)


def sequence_task(
    name: str | None, dataset: str, setting: Setting, horizons: Sequence[float] | None
) -> SequenceTask:
    """Without a name it is phase recognition or, with `horizons`, forecasting."""
    task = task_class(name or ("forecast" if horizons else "phase"), SequenceTask)
    return task(
        setting.of_dataset(dataset) | {"name": task.name} | task.configure(setting, horizons)
    )
