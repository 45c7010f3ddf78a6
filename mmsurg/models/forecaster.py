"""The causal HID-SSM, with heads for what is still to come."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.datasets import SurgeryDataset, SurgicalSequenceDataset
from mmsurg.errors import UserError
from mmsurg.models.hid_ssm.head import MLP, HIDSSMHead
from mmsurg.models.interfaces import Outputs
from mmsurg.ops.losses import labelled_cross_entropy, labelled_mean

# The ends of the 80% interval.
QUANTILES = (0.1, 0.9)
_TYPICAL_MINUTES = 30.0
# A class that is seldom near would otherwise outweigh all the others.
_MOST_WEIGHT = 100.0


@MODELS.register_module()
class ForecastHead(HIDSSMHead):
    """Adds the elapsed time to the features, and gives for each second the remaining minutes with
    an 80% interval, and the minutes until each phase and step.

    Args:
        num_steps: The number of surgical steps, or 0 if the dataset has none.
        horizons: The minutes at which a wait is capped.
        settings: Those of `HIDSSMHead`.
    """

    # Validation sets this, so that the interval covers 80% of its seconds.
    widening: Tensor
    is_calibrated: Tensor
    horizons: Tensor

    def __init__(
        self, *, num_steps: int = 0, horizons: Sequence[float] = (2, 3, 5), **settings: Any
    ) -> None:
        super().__init__(**settings)
        if not self.causal:
            raise UserError("A forecaster must not see the future. Set model.cls_head.causal=True.")
        self.clock = nn.Linear(2, self.width)
        counts = {"phase": self.num_classes} | ({"step": num_steps} if num_steps else {})
        self.step_classifier = MLP(self.width, num_steps) if num_steps else None
        self.waits = nn.ModuleDict(
            {track: _Waits(self.width, len(horizons), count) for track, count in counts.items()}
        )
        self.remaining = MLP(self.width, 3)
        self.register_buffer("horizons", torch.tensor(horizons).float()[:, None], persistent=False)
        self.register_buffer("widening", torch.tensor(1.0))
        self.register_buffer("is_calibrated", torch.tensor(False))

    def before_training(self, dataset: SurgeryDataset) -> None:
        """Weigh waits inside the horizon as much as the others together, as wMAE does."""
        for track in self.waits:
            waits = torch.from_numpy(
                cast(SurgicalSequenceDataset, dataset).target(f"{track}_waits")
            )
            is_inside = (waits > 0) & (waits < self.horizons.cpu()[:, None])
            share = is_inside.sum(1) / len(waits)
            self._inside_weight(track).copy_(((1 - share) / share).clamp(1, _MOST_WEIGHT))

    def _inside_weight(self, track: str) -> Tensor:
        return self.waits.get_buffer(f"{track}.inside_weight")

    def notes(self) -> list[str]:
        note = "The interval was not calibrated, since training had no validation videos."
        return [] if self.is_calibrated else [note]

    def after_validation(self, scores: Mapping[str, float]) -> None:
        if "forecast/widening" in scores:
            self.widening *= scores["forecast/widening"]
            self.is_calibrated.fill_(True)

    def embed_features(self, features: Tensor, seconds: Tensor) -> Tensor:
        minutes = seconds.to(features.dtype) / 60
        elapsed = torch.stack([minutes / 60, minutes.log1p() / 4], -1)
        return super().embed_features(features, seconds) + self.clock(elapsed)

    def output_heads(self, u: Tensor) -> dict[str, Tensor]:
        outputs = super().output_heads(u) | {"remaining": self.remaining(u)}
        if self.step_classifier is not None:
            outputs["step_logits"] = self.step_classifier(u)
        return outputs | {f"{t}_waits": self.horizons * w(u) for t, w in self.waits.items()}

    def predict(self, outputs: Outputs) -> dict[str, Tensor]:
        median, below, above = _median_and_spreads(outputs["remaining"])
        answers = super().predict(outputs) | {
            "remaining": median,
            "remaining_low": median * (-self.widening * below).exp(),
            "remaining_high": median * (self.widening * above).exp(),
        }
        if "step_logits" in outputs:
            answers["step_probabilities"] = outputs["step_logits"].softmax(-1)
        for track in self.waits:
            minutes = outputs[f"{track}_waits"].clamp(min=0).minimum(self.horizons)
            answers[f"minutes_until_{track}"] = minutes
        return answers

    def loss(self, outputs: Outputs, targets: Outputs) -> dict[str, Tensor]:
        losses, labels, target = (
            super().loss(outputs, targets),
            targets["label"],
            targets["remaining"],
        )
        median, below, above = _median_and_spreads(outputs["remaining"])
        # Small weights: a video's errors in duration all point one way, and would drown the rest.
        losses["loss_remaining"] = labelled_mean((median - target).abs(), labels) / 60
        error = (target.clamp(min=1e-3) / median.detach()).log()
        misses = (error + below, error - above)
        pinball = (
            torch.maximum(q * m, (q - 1) * m) for q, m in zip(QUANTILES, misses, strict=True)
        )
        losses["loss_interval"] = labelled_mean(torch.add(*pinball), labels) / 5
        if "step_logits" in outputs:
            entropy = labelled_cross_entropy(outputs["step_logits"], targets["step"])
            losses["loss_step"] = self.alpha * entropy
        for track in self.waits:
            true = targets[f"{track}_waits"][..., None, :].minimum(self.horizons)
            error = outputs[f"{track}_waits"] - true
            # Answers are clipped to 0 and the horizon, so going past the right one is free.
            error = torch.where(true == 0, error.relu(), error)
            error = torch.where(true == self.horizons, error.clamp(max=0), error)
            weight = torch.where((true > 0) & (true < self.horizons), self._inside_weight(track), 1)
            known = labels if track == "phase" else targets["step"]
            losses[f"loss_{track}_waits"] = 2 * labelled_mean(
                (weight * error.abs()).mean((-2, -1)), known
            )
        return losses


def _median_and_spreads(raw: Tensor) -> tuple[Tensor, ...]:
    """The spreads are logarithms of ratios, so the interval is positive and holds the median."""
    median, below, above = (F.softplus(raw) + 1e-3).unbind(-1)
    return _TYPICAL_MINUTES * median, below, above


class _Waits(MLP):
    """For each horizon and class, the wait as a share of the horizon."""

    inside_weight: Tensor

    def __init__(self, width: int, horizons: int, classes: int) -> None:
        super().__init__(width, horizons * classes, hidden=max(width, 256))
        self.register_buffer("inside_weight", torch.ones(horizons, classes), persistent=False)

    def forward(self, u: Tensor) -> Tensor:
        return 0.5 + super().forward(u).unflatten(-1, self.inside_weight.shape)
