"""SurgFUTR's state decoder: four state logits for each class."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.utils import SampleList
from torch import Tensor, nn

from mmsurg.datasets import SurgeryDataset
from mmsurg.models.interfaces import ClipHead
from mmsurg.ops import in_float32
from mmsurg.ops.losses import weighted_mean
from mmsurg.tasks import STATES


class Decoded(NamedTuple):
    """`logits` [B, classes, 4], the `embedding` [B, classes, E] behind them, and log figures."""

    logits: Tensor
    embedding: Tensor
    statistics: dict[str, Tensor]


@MODELS.register_module()
class StateChangeHead(ClipHead):
    """SurgFUTR's decoder, with its loss (Eq. 7).

    Args:
        in_shape: That of one clip's feature map. mmsurg's recognizers fill it in.
        num_classes: The classes of the track.
        readout: The settings of `PooledSteps` or `StateGraph`.
        embed_dims: The width of each class's embedding.
        balance_states: Weigh each state by the inverse of its share in the training targets. The
            probabilities then overstate how likely a change is.

    Shape:
        Input: (B, *in_shape). Output: logits (B, num_classes, 4).
    """

    state_weights: Tensor

    def __init__(
        self,
        *,
        in_shape: Sequence[int],
        num_classes: int,
        readout: Mapping[str, Any],
        embed_dims: int = 128,
        balance_states: bool = True,
    ) -> None:
        super().__init__()
        self.num_classes, self.balance_states = num_classes, balance_states
        self.readout = MODELS.build(dict(readout, in_shape=in_shape))
        self.embed = nn.Linear(self.readout.out_channels, num_classes * embed_dims)
        self.norm = nn.LayerNorm(embed_dims)
        self.classify = nn.Linear(embed_dims, len(STATES))
        self.register_buffer("state_weights", torch.ones(len(STATES)), persistent=False)

    def before_training(self, dataset: SurgeryDataset) -> None:
        if not self.balance_states:
            return
        counts = torch.from_numpy(dataset.targets).flatten().bincount(minlength=len(STATES))
        self.state_weights.copy_((counts.sum() / (len(STATES) * counts)).where(counts > 0, 0))

    @in_float32
    def forward(self, x: Tensor) -> Decoded:
        vector, statistics = self.readout(x)
        embedding = self.norm(self.embed(vector).unflatten(1, (self.num_classes, -1))).relu()
        return Decoded(self.classify(embedding), embedding, statistics)

    def cross_entropy(self, logits: Tensor, data_samples: SampleList) -> Tensor:
        """Eq. 7."""
        targets = torch.stack([sample.gt_label for sample in data_samples]).flatten()
        each = F.cross_entropy(logits.flatten(0, 1), targets, reduction="none")
        return weighted_mean(each, self.state_weights[targets])

    def loss(self, x: Tensor, data_samples: SampleList, **_: object) -> dict[str, Tensor]:
        return {"loss_state_change": self.cross_entropy(self(x).logits, data_samples)}

    def scores(self, x: Tensor, horizons: Sequence[int] | None = None) -> Tensor:
        return self(x).logits.softmax(-1)
