"""SurgFUTR-TS: the student, which learns from a teacher to forecast from the current clip."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.utils import SampleList
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.surgfutr.actdyn import ActDynNeck
from mmsurg.models.surgfutr.decoder import Decoded
from mmsurg.models.surgfutr.recognizer import Scalars, StateChangeRecognizer
from mmsurg.models.surgfutr.teacher import SurgFUTRTeacher
from mmsurg.models.surgfutr.transition_emd import TransitionEMDLoss
from mmsurg.models.weights import load_exactly
from mmsurg.ops import transition_matrix
from mmsurg.ops.losses import weighted_mean
from mmsurg.ops.precision import autocast_dtype, cast_linear_weights


class TeacherTargets(NamedTuple):
    """What the teacher makes of a clip pair. Centroids and steps are the future clip's."""

    transition: Tensor
    centroids: Tensor
    steps: Tensor
    decoded: Decoded


@MODELS.register_module()
class SurgFUTRStudent(StateChangeRecognizer):
    """Needs an `ActDynNeck` and a `predictor`. The teacher is needed for training only.

    Args:
        top_k: The future patches that each current one is matched to (Algorithm 1).
        distill_temperature: The softmax temperature of Eq. 14.
        transition_entropy: The weight of the rows' cross-entropy, which is added to Eq. 9. The EMD
            alone does not care which of two like centroids a row names.
        start_from_teacher: Begin with the teacher's backbone and state graph, so that the two
            models' centroids can be compared from the first step. The paper's student does not.
        settings: Those of `StateChangeRecognizer`.
    """

    neck: ActDynNeck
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
        self,
        *,
        top_k: int = 3,
        distill_temperature: float = 0.3,
        transition_entropy: float = 0.0,
        start_from_teacher: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.top_k, self.distill_temperature = top_k, distill_temperature
        self.transition_entropy, self.start_from_teacher = transition_entropy, start_from_teacher
        self.emd = TransitionEMDLoss()
        # In a list, the teacher stays out of the checkpoint, the optimizer, DDP and train().
        self._teacher: list[SurgFUTRTeacher] = []

    def load_stage(self, stage: nn.Module, *, saw_video: bool = False) -> None:
        if not isinstance(stage, SurgFUTRTeacher):
            raise UserError(f"it is a {type(stage).__name__}, not a SurgFUTRTeacher")
        ours, theirs = _shared_settings(self), _shared_settings(stage)
        if unequal := [f"{k} {theirs[k]}, not {ours[k]}" for k in ours if ours[k] != theirs[k]]:
            raise UserError(f"it has {'; '.join(unequal)}")
        device = next(self.parameters()).device
        self._teacher = [stage.to(device).eval().requires_grad_(False)]

    def init_from_stage(self, stage: nn.Module) -> None:
        if not self.start_from_teacher:
            return
        for part in ("backbone", "cls_head.readout"):
            weights = stage.get_submodule(part).state_dict()
            load_exactly(self.get_submodule(part), weights, f"its {part}")

    @torch.no_grad()
    def teacher_targets(self, inputs: Tensor) -> TeacherTargets:
        if not self._teacher:
            raise UserError(
                "SurgFUTRStudent has no teacher to train with. Name one in the config's "
                "stages.teacher, or call load_stage(teacher)."
            )
        teacher = self._teacher[0]
        cast_linear_weights(teacher.backbone, autocast_dtype(inputs.device))
        features, (tokens, centroids, plan) = teacher.encode_pairs(inputs[:, :2])
        flat = tokens.features.flatten(1, 3)
        return TeacherTargets(
            transition_matrix(flat[::2], flat[1::2], plan[::2], plan[1::2], top_k=self.top_k),
            centroids[1::2],
            tokens.pooled_steps()[1::2],
            teacher.cls_head(features),
        )

    def loss_terms(self, inputs: Tensor, samples: SampleList) -> tuple[Scalars, Scalars]:
        # First, so that the teacher's memory is free again before the student's pass needs more.
        target = self.teacher_targets(inputs)
        state = self.neck.encode(self.backbone(inputs[:, 0]))
        forecast = self.neck.forecast(state.centroids)
        decoded = self.cls_head(forecast.features)
        softened = [
            (d.logits / self.distill_temperature).softmax(-1) for d in (decoded, target.decoded)
        ]
        transition = self.emd(forecast.transition, target.transition, target.centroids)
        if self.transition_entropy:
            rows = -(target.transition * forecast.transition.clamp_min(1e-12).log()).sum(-1)
            entropy = weighted_mean(rows, target.transition.sum(-1) > 0)
            transition = transition + self.transition_entropy * entropy
        terms = {
            "state_change": self.cls_head.cross_entropy(decoded.logits, samples),
            "transition": transition,
            "centroids": F.smooth_l1_loss(forecast.future, target.centroids),
            "features": F.smooth_l1_loss(self.predictor(state.tokens.pooled_steps()), target.steps),
            "distill_embedding": F.l1_loss(decoded.embedding, target.decoded.embedding),
            "distill_logits": F.l1_loss(softened[0], softened[1]),
        }
        return terms, state.statistics() | decoded.statistics


def _shared_settings(model: SurgFUTRStudent | SurgFUTRTeacher) -> dict[str, object]:
    return {
        "tokens of shape": model.token_shape,
        "num_clusters": model.neck.num_clusters,
        "published_state": model.neck.strength is not None,
        "num_classes": model.cls_head.num_classes,
        "cls_head.embed_dims": model.cls_head.classify.in_features,
    }
