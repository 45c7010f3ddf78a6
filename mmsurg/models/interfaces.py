"""The interfaces of model parts: what the runner and the predictor may ask of each."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from mmaction.structures import ActionDataSample
from mmaction.utils import OptSampleList, SampleList
from mmengine.model import BaseModel
from torch import Tensor, nn

from mmsurg.datasets import SurgeryDataset
from mmsurg.errors import UserError
from mmsurg.tasks import SequenceTask

Outputs = Mapping[str, Tensor]
NORMALISATION = ("data_preprocessor.mean", "data_preprocessor.std")


class TrainingCallbacks:
    """A mixin for any module of a model. The runner calls these on each module that has it."""

    def before_training(self, dataset: SurgeryDataset) -> None:
        """Take class weights or starting values from the training data."""

    def after_step(self, progress: float) -> None:
        """`progress` runs from 0 to 1 over training."""

    def after_validation(self, scores: Mapping[str, float]) -> None:
        """`scores` are the validation's, with their prefixes."""

    def diagnose(self, logged: Mapping[str, float]) -> list[str]:
        """What went wrong in training and what to try, from the log's means over the last steps."""
        return []


@runtime_checkable
class Initialisable(Protocol):
    """mmaction2's convention for a part that loads or draws its first weights."""

    def init_weights(self) -> None: ...


class Preprocessing(NamedTuple):
    """The side of a frame in pixels, and the RGB `mean` and `std` on a scale of 0 to 255."""

    size: int = 224
    mean: Sequence[float] = (123.675, 116.28, 103.53)
    std: Sequence[float] = (58.395, 57.12, 57.375)


class FrameEncoder(nn.Module):
    """A backbone that knows how its input must be prepared. The default is ImageNet's way.

    Shape:
        Input: normalised frames (N, 3, size, size). Output: features (N, D), or a map (N, D, ...).
    """

    @classmethod
    def preprocessing(cls, settings: Mapping[str, Any]) -> Preprocessing:
        """For an encoder with these settings. It fills in what a config leaves unset."""
        return Preprocessing()

    def init_weights(self) -> None:
        """Load the pretrained weights. Not in `__init__`, which also runs to open a checkpoint."""


class TemporalHead(nn.Module, TrainingCallbacks, ABC):
    """Turns a video's features into logits for each second. Only `forward` is required.

    A head that sets `causal = True`, and has `initial_state` and `step`, also streams and exports.

    Args:
        in_channels: The width of the features.
        num_classes: The width of the logits.
    """

    causal: bool = False
    # Supplies the loss and the probabilities. The recognizer sets it from the dataset.
    task: type[SequenceTask] = SequenceTask

    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__()
        self.in_channels, self.num_classes = in_channels, num_classes

    @abstractmethod
    def forward(self, features: Tensor, seconds: Tensor) -> Tensor | Outputs:
        """`features` (B, T, in_channels) at the times `seconds` (B, T), which may have gaps.

        Returns logits (B, T, num_classes), or a dict of tensors (B, T, ...) that has "logits".
        """

    def initial_state(self) -> list[Tensor]:
        """The state before a stream's first second."""
        raise UserError(f"{type(self).__name__} cannot stream. Give it initial_state and step.")

    def step(
        self, features: Tensor, seconds: Tensor, state: list[Tensor]
    ) -> tuple[Tensor | Outputs, list[Tensor]]:
        """What `forward` gives for one more second, with B = T = 1, and the next state."""
        raise UserError(f"{type(self).__name__} cannot stream. Give it initial_state and step.")

    def loss(self, outputs: Outputs, targets: Outputs) -> dict[str, Tensor]:
        """The terms to add up, each with "loss" in its name. `targets` are the task's."""
        return {"loss_cls": self.task.loss(outputs["logits"], targets["label"])}

    def predict(self, outputs: Outputs) -> dict[str, Tensor]:
        """The values that users see."""
        return {"probabilities": self.task.probabilities(outputs["logits"])}

    def notes(self) -> list[str]:
        """What a reader of those values should know."""
        return []


def named_outputs(outputs: Tensor | Outputs) -> Outputs:
    return {"logits": outputs} if isinstance(outputs, Tensor) else outputs


class ClipHead(nn.Module, TrainingCallbacks, ABC):
    """A head on a clip's feature map (B, D, T, H, W). It also fits mmaction2's `Recognizer3D`."""

    @abstractmethod
    def loss(self, x: Tensor, data_samples: SampleList, **_: object) -> dict[str, Tensor]: ...

    @abstractmethod
    def scores(self, x: Tensor, horizons: Sequence[int] | None = None) -> Tensor:
        """The task's prediction for each clip. Only some heads read each clip's horizon."""

    def predict(self, x: Tensor, data_samples: SampleList, **_: object) -> SampleList:
        horizons = [sample.get("horizon", 1) for sample in data_samples]
        for sample, scores in zip(data_samples, self.scores(x, horizons), strict=True):
            sample.pred_score, sample.pred_label = scores, scores.argmax(-1)
        return data_samples


class Recognizer(BaseModel, TrainingCallbacks):
    """A whole model of mmsurg's. It can take weights, or a teacher, from an earlier stage."""

    backbone: nn.Module | None
    # The settings in which a stage must equal this model.
    stage_settings: tuple[str, ...] = ()
    # Whether a stage must also have this model's classes and spacing of frames.
    stage_shares_task: ClassVar[bool] = False

    def init_weights(self) -> None:
        if isinstance(self.backbone, Initialisable):
            self.backbone.init_weights()

    def load_stage(self, stage: nn.Module, *, saw_video: bool = False) -> None:
        """Take what is needed from a stage's model, or raise a UserError that says why not."""
        raise UserError(f"a {type(self).__name__} uses no stage")

    def init_from_stage(self, stage: nn.Module) -> None:
        """After `load_stage`, unless the run starts from a checkpoint of its own."""

    @staticmethod
    def samples_for(mode: str, data_samples: OptSampleList, count: int) -> SampleList:
        if mode not in ("tensor", "predict", "loss"):
            raise ValueError(f'mode must be "tensor", "predict" or "loss", not {mode!r}.')
        return data_samples or [ActionDataSample() for _ in range(count)]


class ClipRecognizer(Recognizer):
    """A model on clips (B, clips, 3, T, H, W): the current one, then the future one if used."""

    backbone: nn.Module
    neck: nn.Module | None
    cls_head: ClipHead
    trains_on_future: ClassVar[bool] = False
    predicts_from_future: ClassVar[bool] = False

    @abstractmethod
    def features(self, inputs: Tensor) -> Tensor:
        """The head's feature map."""
