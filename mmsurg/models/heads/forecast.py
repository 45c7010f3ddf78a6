"""SFPBench's heads: one linear layer on a read-out of the clip."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.utils import SampleList
from torch import Tensor, nn

from mmsurg.ops import in_float32


def head_settings(task: Mapping[str, Any]) -> dict[str, Any]:
    """The head that a dataset's task calls for."""
    count = len(task["classes"])
    if task["name"] == "rsd":
        return {"type": "RSDHead", "unit": task["unit"]}
    if task["name"] == "transition":
        return {"type": "TransitionHead", "num_classes": count, "horizons": task["horizons"]}
    if task["name"] == "anticipation":
        told = task.get("is_told_horizon", False)
        return {
            "type": "AnticipationHead",
            "outputs": len(task["outputs"]),
            "is_told_horizon": told,
        }
    return {"type": "StateChangeHead", "num_classes": count}


class LinearHead(nn.Module):
    """Reads a feature map [B, *in_shape]. `loss` and `predict` are those of a stock head."""

    def __init__(
        self, in_shape: Sequence[int], readout: Mapping[str, Any], outputs: int, extra: int = 0
    ) -> None:
        super().__init__()
        self.readout = MODELS.build(dict(readout, in_shape=in_shape))
        self.linear = nn.Linear(self.readout.out_channels + extra, outputs)
        # From zero, so that the first steps do not shake a pretrained backbone.
        for parameter in self.linear.parameters():
            nn.init.zeros_(parameter)

    @in_float32
    def forward(self, x: Tensor, data_samples: SampleList | None = None) -> Tensor:
        return self.linear(self.readout(x)[0])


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

    def balance_classes(self, targets: np.ndarray) -> None:
        if not self.linear.weight.any():
            self.start.copy_(torch.as_tensor(np.median(targets, 0)))

    def forward(self, x: Tensor, data_samples: SampleList | None = None) -> Tensor:
        return self.start + self.unit * super().forward(x).view(-1, *self.most.shape)

    def loss(self, x: Tensor, data_samples: SampleList, **_: Any) -> dict[str, Tensor]:
        minutes, targets = self(x), torch.stack([sample.gt_label for sample in data_samples])
        return {"loss_minutes": F.smooth_l1_loss(minutes / self.unit, targets / self.unit)}

    def predict(self, x: Tensor, data_samples: SampleList, **_: Any) -> SampleList:
        for sample, minutes in zip(data_samples, self.answer(x), strict=True):
            sample.pred_score = minutes
        return data_samples

    def answer(self, x: Tensor, data_samples: SampleList | None = None) -> Tensor:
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

    def balance_classes(self, targets: np.ndarray) -> None:
        counts = torch.from_numpy(targets / targets.sum(1, keepdims=True)).sum(0)
        self.class_weights.copy_((len(targets) / (len(counts) * counts)).where(counts > 0, 0))

    @in_float32
    def forward(self, x: Tensor, data_samples: SampleList | None = None) -> Tensor:
        vector = self.readout(x)[0]
        if self.is_told_horizon:
            seconds = [sample.get("horizon", 1) for sample in data_samples or [{}] * len(x)]
            vector = torch.cat([vector, (vector.new_tensor(seconds)[:, None] - 1) / 4], 1)
        return self.linear(vector)

    def loss(self, x: Tensor, data_samples: SampleList, **_: Any) -> dict[str, Tensor]:
        right = F.normalize(torch.stack([s.gt_label for s in data_samples]).float(), p=1)
        return {"loss_onset": F.cross_entropy(self(x, data_samples), right, self.class_weights)}

    def predict(self, x: Tensor, data_samples: SampleList, **_: Any) -> SampleList:
        for sample, probabilities in zip(data_samples, self.answer(x, data_samples), strict=True):
            sample.pred_score, sample.pred_label = probabilities, probabilities.argmax()
        return data_samples

    def answer(self, x: Tensor, data_samples: SampleList | None = None) -> Tensor:
        return self(x, data_samples).softmax(-1)
