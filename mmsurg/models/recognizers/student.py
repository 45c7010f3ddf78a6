"""SurgFUTR-TS: the student, which learns from a teacher to forecast from the current clip."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.heads.state_change import Decoded
from mmsurg.models.losses.transition_emd import TransitionEMDLoss
from mmsurg.models.recognizers.state_change import Extracted, StateChangeRecognizer
from mmsurg.models.recognizers.teacher import SurgFUTRTeacher
from mmsurg.ops import transition_matrix
from mmsurg.ops.precision import autocast_dtype, narrow_linear_layers


class Lesson(NamedTuple):
    """What the teacher makes of a clip pair. Centroids and steps are the future clip's."""

    transition: Tensor
    centroids: Tensor
    steps: Tensor
    decoded: Decoded


@MODELS.register_module()
class SurgFUTRStudent(StateChangeRecognizer):
    """Needs an `ActDynNeck` and a `predictor`. The teacher is needed for training only."""

    trains_on_future = True
    default_loss_weights: ClassVar[Mapping[str, float]] = {
        "state_change": 1.0,  # Eq. 7
        "transition": 1.0,  # Eq. 9
        "centroids": 0.5,  # Eq. 11
        "features": 0.7,  # Eq. 12
        "distill_embedding": 1.0,  # Eq. 13
        "distill_logits": 1.0,  # Eq. 14
    }

    def __init__(
        self, *, top_k: int = 3, distill_temperature: float = 0.3, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.top_k, self.distill_temperature = top_k, distill_temperature
        self.emd = TransitionEMDLoss()
        # In a list, the teacher stays out of the checkpoint, the optimizer, DDP and train().
        self._teacher: list[SurgFUTRTeacher] = []

    def use_stage(self, name: str, teacher: nn.Module) -> None:
        """Take the result of the stage called "teacher"."""
        if name != "teacher" or not isinstance(teacher, SurgFUTRTeacher):
            raise UserError(f"it is a {type(teacher).__name__}, not a SurgFUTRTeacher")
        own, other = _shared_shapes(self), _shared_shapes(teacher)
        if unequal := [
            f"{key} {other[key]}, not {own[key]}" for key in own if own[key] != other[key]
        ]:
            raise UserError(f"it has {'; '.join(unequal)}")
        device = next(self.parameters()).device
        self._teacher = [teacher.to(device).eval().requires_grad_(False)]

    def extract(self, clips: Tensor) -> Extracted:
        state = self.neck.encode(self.backbone(clips[:, 0]))
        forecast = self.neck.forecast(state.centroids)
        return Extracted(forecast.features, state.statistics(), (state, forecast))

    @torch.no_grad()
    def lesson(self, inputs: Tensor) -> Lesson:
        if not self._teacher:
            raise UserError(
                "SurgFUTRStudent has no teacher to train with. Name one in the config's "
                "stages.teacher, or call use_stage('teacher', model)."
            )
        teacher = self._teacher[0]
        narrow_linear_layers(teacher.backbone, autocast_dtype(inputs.device))
        extracted = teacher.extract(inputs[:, :2])
        tokens, centroids, plan = extracted.working
        flat = tokens.features.flatten(1, 3)
        return Lesson(
            transition_matrix(flat[::2], flat[1::2], plan[::2], plan[1::2], top_k=self.top_k),
            centroids[1::2],
            tokens.pooled_steps()[1::2],
            teacher.cls_head(extracted.features),
        )

    def other_losses(self, lesson: Lesson, working: Any, decoded: Decoded) -> dict[str, Tensor]:
        state, forecast = working
        own_choice, teacher_choice = (
            (side.logits / self.distill_temperature).softmax(-1)
            for side in (decoded, lesson.decoded)
        )
        return {
            "transition": self.emd(forecast.transition, lesson.transition, lesson.centroids),
            "centroids": F.smooth_l1_loss(forecast.future, lesson.centroids),
            "features": F.smooth_l1_loss(self.predictor(state.tokens.pooled_steps()), lesson.steps),
            "distill_embedding": F.l1_loss(decoded.embedding, lesson.decoded.embedding),
            "distill_logits": F.l1_loss(own_choice, teacher_choice),
        }


def _shared_shapes(model: StateChangeRecognizer) -> dict[str, object]:
    return {
        "tokens of shape": model.token_shape,
        "num_clusters": model.neck.num_clusters,
        "num_classes": model.cls_head.num_classes,
        "cls_head.embed_dims": model.cls_head.classify.in_features,
    }
