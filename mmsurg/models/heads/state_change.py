"""SurgFUTR's state decoder: four state logits for each class."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.utils import SampleList
from torch import Tensor, nn

from mmsurg.ops import in_float32
from mmsurg.tasks import STATES


class Decoded(NamedTuple):
    """`logits` [B, classes, 4], the `embedding` [B, classes, E] behind them, and log figures."""

    logits: Tensor
    embedding: Tensor
    statistics: dict[str, Tensor]


@MODELS.register_module()
class StateChangeHead(nn.Module):
    """Reads a feature map of shape [B, *in_shape], which mmsurg's recognizers fill in."""

    state_weights: Tensor

    def __init__(
        self,
        *,
        in_shape: Sequence[int],
        num_classes: int,
        readout: Mapping[str, Any],
        embed_dims: int = 128,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.readout = MODELS.build(dict(readout, in_shape=in_shape))
        self.embed = nn.Linear(self.readout.out_channels, num_classes * embed_dims)
        self.norm = nn.LayerNorm(embed_dims)
        self.classify = nn.Linear(embed_dims, len(STATES))
        self.register_buffer("state_weights", torch.ones(len(STATES)), persistent=False)

    def balance_classes(self, targets: np.ndarray) -> None:
        """Weigh each state by the inverse of its share in the training targets."""
        counts = torch.from_numpy(targets).flatten().bincount(minlength=len(STATES))
        self.state_weights.copy_((targets.size / (len(STATES) * counts)).where(counts > 0, 0))

    @in_float32
    def forward(self, x: Tensor) -> Decoded:
        vector, statistics = self.readout(x)
        embedding = self.norm(self.embed(vector).unflatten(1, (self.num_classes, -1))).relu()
        return Decoded(self.classify(embedding), embedding, statistics)

    def cross_entropy(self, logits: Tensor, data_samples: SampleList) -> Tensor:
        targets = torch.stack([sample.gt_label for sample in data_samples])
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), self.state_weights)

    def annotate(self, logits: Tensor, data_samples: SampleList) -> SampleList:
        for sample, probabilities in zip(data_samples, logits.softmax(-1), strict=True):
            sample.pred_score, sample.pred_label = probabilities, probabilities.argmax(-1)
        return data_samples

    # What a stock Recognizer3D calls.

    def loss(self, x: Tensor, data_samples: SampleList, **_: Any) -> dict[str, Tensor]:
        return {"loss_state_change": self.cross_entropy(self(x).logits, data_samples)}

    def predict(self, x: Tensor, data_samples: SampleList, **_: Any) -> SampleList:
        return self.annotate(self(x).logits, data_samples)
