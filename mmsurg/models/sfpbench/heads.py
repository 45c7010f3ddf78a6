"""SFPBench's heads: one linear layer on a read-out of the clip."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.utils import SampleList
from torch import Tensor, nn

from mmsurg.datasets import SurgeryDataset
from mmsurg.models.interfaces import ClipHead
from mmsurg.ops import in_float32


class LinearHead(ClipHead):
    """Reads a feature map [B, *in_shape]."""

    def __init__(
        self, in_shape: Sequence[int], readout: Mapping[str, Any], outputs: int, extra: int = 0
    ) -> None:
        super().__init__()
        self.readout = MODELS.build(dict(readout, in_shape=in_shape))
        self.linear = nn.Linear(self.readout.out_channels + extra, outputs)
        # From zero, so that the first steps do not shake a pretrained backbone.
        for parameter in self.linear.parameters():
            nn.init.zeros_(parameter)


class MinutesHead(LinearHead):
    """Regresses minutes with smooth-L1, in steps of `unit`, from the training targets' median."""

    start: Tensor
    most: Tensor

    def __init__(
        self, in_shape: Sequence[int], readout: Mapping[str, Any], most: Tensor, unit: float
    ) -> None:
        super().__init__(in_shape, readout, most.numel())
        self.unit = unit
        self.register_buffer("most", most, persistent=False)
        self.register_buffer("start", torch.zeros_like(most))

    def before_training(self, dataset: SurgeryDataset) -> None:
        if not self.linear.weight.any():
            self.start.copy_(torch.as_tensor(np.median(dataset.targets, 0)))

    @in_float32
    def forward(self, x: Tensor) -> Tensor:
        return self.start + self.unit * self.linear(self.readout(x)[0]).view(-1, *self.most.shape)

    def loss(self, x: Tensor, data_samples: SampleList, **_: object) -> dict[str, Tensor]:
        minutes, targets = self(x), torch.stack([sample.gt_label for sample in data_samples])
        return {"loss_minutes": F.smooth_l1_loss(minutes / self.unit, targets / self.unit)}

    def scores(self, x: Tensor, horizons: Sequence[int] | None = None) -> Tensor:
        return self(x).clamp(min=0).minimum(self.most)


@MODELS.register_module()
class RSDHead(MinutesHead):
    """SFP-I: the minutes that remain, [B]."""

    def __init__(
        self, *, in_shape: Sequence[int], readout: Mapping[str, Any], unit: float = 5
    ) -> None:
        super().__init__(in_shape, readout, torch.tensor(torch.inf), unit)


@MODELS.register_module()
class TransitionHead(MinutesHead):
    """SFP-II and III: minutes until each class, up to each horizon, [B, horizons, classes]."""

    def __init__(
        self,
        *,
        in_shape: Sequence[int],
        readout: Mapping[str, Any],
        num_classes: int,
        horizons: Sequence[float] = (2, 3, 5),
    ) -> None:
        most = torch.tensor(horizons, dtype=torch.float32)[:, None].repeat(1, num_classes)
        super().__init__(in_shape, readout, most, unit=1)
        self.num_classes = num_classes


@MODELS.register_module()
class AnticipationHead(LinearHead):
    """SFP-IV and V: logits [B, outputs] of what starts. Right answers share a clip's target."""

    class_weights: Tensor

    def __init__(
        self,
        *,
        in_shape: Sequence[int],
        readout: Mapping[str, Any],
        outputs: int,
        is_told_horizon: bool = False,
    ) -> None:
        super().__init__(in_shape, readout, outputs, extra=is_told_horizon)
        self.is_told_horizon = is_told_horizon
        self.register_buffer("class_weights", torch.ones(outputs), persistent=False)

    def before_training(self, dataset: SurgeryDataset) -> None:
        """Weigh each class by the inverse of its share in the training targets."""
        targets = dataset.targets
        counts = torch.from_numpy(targets / targets.sum(1, keepdims=True)).sum(0)
        self.class_weights.copy_((len(targets) / (len(counts) * counts)).where(counts > 0, 0))

    @in_float32
    def forward(self, x: Tensor, horizons: Sequence[int] | None = None) -> Tensor:
        vector = self.readout(x)[0]
        if self.is_told_horizon:
            seconds = vector.new_tensor(horizons or [1] * len(x))
            vector = torch.cat([vector, (seconds[:, None] - 1) / 4], 1)
        return self.linear(vector)

    def loss(self, x: Tensor, data_samples: SampleList, **_: object) -> dict[str, Tensor]:
        right = F.normalize(torch.stack([s.gt_label for s in data_samples]).float(), p=1)
        logits = self(x, [sample.get("horizon", 1) for sample in data_samples])
        return {"loss_onset": F.cross_entropy(logits, right, self.class_weights)}

    def scores(self, x: Tensor, horizons: Sequence[int] | None = None) -> Tensor:
        return self(x, horizons).softmax(-1)
