"""A linear probe: logistic regression on each second's features."""

from typing import cast

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.datasets import SurgeryDataset, SurgicalSequenceDataset
from mmsurg.errors import UserError
from mmsurg.models.interfaces import Outputs, TemporalHead
from mmsurg.ops import in_float32

# Neighbouring seconds look alike, so more than this many add little but time and memory.
MOST_SECONDS = 30_000


class Standardise(nn.Module):
    """Gives each channel of the training features mean 0 and standard deviation 1.

    Args:
        channels: The width of the features.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    def learn(self, dataset: SurgeryDataset) -> tuple[Tensor, Tensor]:
        """Returns the standardised features that it learned from, and their labels."""
        arrays = cast(SurgicalSequenceDataset, dataset).labelled_features(MOST_SECONDS)
        features, labels = (torch.from_numpy(array).to(self.mean.device) for array in arrays)
        std, mean = torch.std_mean(features, 0, correction=0)
        self.mean.copy_(mean)
        # A channel that is constant in training must not explode when it changes.
        self.std.copy_(torch.where(std > 1e-6 * mean.abs(), std, 1))
        return features.sub_(self.mean).div_(self.std), labels.long()

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std


@MODELS.register_module()
class LinearProbeHead(TemporalHead):
    """It is solved before the first step, so one epoch is enough, at any learning rate.

    Each class weighs the same in the fit, and the bias then restores the classes' true shares.

    Args:
        in_channels: The width of the features.
        num_classes: The number of phases.
        causal: The probe sees one second, so this only tells a decoder which seconds it may use.
        penalty: The loss is the mean cross-entropy plus this times half the squared weights.

    Shape:
        Input: features (B, T, in_channels). Output: logits (B, T, num_classes).
    """

    def __init__(
        self, *, in_channels: int, num_classes: int, causal: bool = True, penalty: float = 0.1
    ) -> None:
        super().__init__(in_channels, num_classes)
        self.causal, self.penalty = causal, penalty
        self.standardise, self.linear = (
            Standardise(in_channels),
            nn.Linear(in_channels, num_classes),
        )
        for parameter in self.linear.parameters():
            vars(parameter)["_no_weight_decay"] = True

    def before_training(self, dataset: SurgeryDataset) -> None:
        features, labels = self.standardise.learn(dataset)
        if labels.ndim != 1:
            raise UserError("A linear probe needs one label a second. Use a track such as phase.")
        counts = labels.bincount(minlength=self.num_classes).clamp(min=1)
        weight, bias = (torch.zeros_like(p, requires_grad=True) for p in self.linear.parameters())
        optimizer = torch.optim.LBFGS([weight, bias], max_iter=60, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimizer.zero_grad()
            loss = F.cross_entropy(F.linear(features, weight, bias), labels, 1 / counts)
            (loss := loss + self.penalty / 2 * weight.square().sum()).backward()
            return loss

        optimizer.step(objective)
        self.linear.load_state_dict({"weight": weight, "bias": bias + counts.log()})

    @in_float32
    def forward(self, features: Tensor, seconds: Tensor | None = None) -> Tensor:
        return self.linear(self.standardise(features))

    def initial_state(self) -> list[Tensor]:
        return []

    def step(
        self, features: Tensor, seconds: Tensor, state: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        return self(features), []

    def loss(self, outputs: Outputs, targets: Outputs) -> dict[str, Tensor]:
        """For the log. Its gradient is zero, so that the optimizer leaves the solution alone."""
        logits = outputs["logits"]
        return super().loss({"logits": logits.detach() + 0 * logits}, targets)
