"""SurgFUTR's state encoder."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.utils import OptSampleList
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.tokens import Tokens, as_feature_map, as_tokens
from mmsurg.ops import cluster_tokens, in_float32


class State(NamedTuple):
    """A clip's tokens, its `centroids` [B, K, D], and the `plan` [B, N, K] between them."""

    tokens: Tokens
    centroids: Tensor
    plan: Tensor

    def statistics(self) -> dict[str, Tensor]:
        return {"centroid_cosine": _mean_cosine(self.centroids)}


@MODELS.register_module()
class SinkhornStateNeck(nn.Module):
    """Clusters tokens, or a stock feature map, into centroids [B, D, 1, K, 1]. No parameters."""

    def __init__(self, *, num_clusters: int = 25, rounds: int = 3, strength: float = 1.0) -> None:
        super().__init__()
        if num_clusters < 2 or rounds < 1:
            raise UserError(
                f"The neck needs num_clusters >= 2 and rounds >= 1, not {num_clusters}, {rounds}."
            )
        self.num_clusters, self.rounds, self.strength = num_clusters, rounds, strength

    def encode(self, x: Tokens | Tensor) -> State:
        tokens = as_tokens(x)
        centroids, plan = cluster_tokens(
            *tokens, self.num_clusters, strength=self.strength, rounds=self.rounds
        )
        return State(tokens, centroids, plan)

    def forward(
        self, x: Tokens | Tensor, data_samples: OptSampleList = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        state = self.encode(x)
        return as_feature_map(state.centroids[:, None]), state.statistics()


@torch.no_grad()
@in_float32
def _mean_cosine(centroids: Tensor) -> Tensor:
    count, unit = centroids.shape[1], F.normalize(centroids, dim=-1)
    return ((unit @ unit.mT).sum((1, 2)).mean() - count) / (count * (count - 1))
