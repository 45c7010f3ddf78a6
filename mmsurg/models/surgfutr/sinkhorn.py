"""SurgFUTR's state encoder."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.utils import OptSampleList
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.interfaces import TrainingCallbacks
from mmsurg.models.tokens import Tokens, as_feature_map, as_tokens
from mmsurg.ops import cluster_tokens, cluster_tokens_as_published, in_float32

SHARPNESS, COLLAPSED_COSINE = 6.0, 0.9


class State(NamedTuple):
    """A clip's tokens, its `centroids` [B, K, D], and the `plan` [B, N, K] between them."""

    tokens: Tokens
    centroids: Tensor
    plan: Tensor

    def statistics(self) -> dict[str, Tensor]:
        return centroid_statistics(self.centroids)


@MODELS.register_module()
class SinkhornStateNeck(nn.Module, TrainingCallbacks):
    """Clusters a clip's tokens into centroids (SurgFUTR, Eq. 1 to 3). It has no parameters.

    Args:
        num_clusters: K, the number of centroids.
        rounds: Sinkhorn iterations.
        sharpness: Lambda for a standardised cost, 6 by default. More gives harder clusters.
        strength: Lambda for the authors' cost. Giving it selects their clustering.

    Shape:
        Input: `Tokens`, or a feature map (B, D, T, H, W). Output: centroids (B, D, 1, K, 1).
    """

    def __init__(
        self,
        *,
        num_clusters: int = 25,
        rounds: int = 3,
        sharpness: float | None = None,
        strength: float | None = None,
    ) -> None:
        super().__init__()
        if num_clusters < 2 or rounds < 1:
            raise UserError(
                f"The neck needs num_clusters >= 2 and rounds >= 1, not {num_clusters}, {rounds}."
            )
        if sharpness is not None and strength is not None:
            raise UserError(
                "The published clustering takes a strength, and no sharpness. Leave sharpness "
                "unset, or set model.published_state=False and leave out strength."
            )
        self.num_clusters, self.rounds = num_clusters, rounds
        self.sharpness, self.strength = SHARPNESS if sharpness is None else sharpness, strength

    def encode(self, x: Tokens | Tensor) -> State:
        tokens = as_tokens(x)
        if self.strength is None:
            cluster = partial(cluster_tokens, sharpness=self.sharpness)
        else:
            cluster = partial(cluster_tokens_as_published, strength=self.strength)
        return State(tokens, *cluster(*tokens, self.num_clusters, rounds=self.rounds))

    def diagnose(self, logged: Mapping[str, float]) -> list[str]:
        if (cosine := logged.get("centroid_cosine", 0)) < COLLAPSED_COSINE:
            return []
        remedy = "Raise model.neck.sharpness"
        if self.strength is not None:
            remedy = "Use the default state, not the published one (see docs/surgfutr.md)"
        return [
            f"The state has collapsed: a clip's centroids have a mean cosine of {cosine:.3f}, so "
            f"they are copies of one vector. {remedy}, or lower the backbone's learning rate."
        ]

    def forward(
        self, x: Tokens | Tensor, data_samples: OptSampleList = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        state = self.encode(x)
        return as_feature_map(state.centroids[:, None]), state.statistics()


@torch.no_grad()
@in_float32
def centroid_statistics(centroids: Tensor) -> dict[str, Tensor]:
    """For the log: the mean cosine between two of a clip's centroids [B, K, D]."""
    count, unit = centroids.shape[1], F.normalize(centroids, dim=-1)
    total = (unit @ unit.mT).sum((1, 2)).mean() - count
    return {"centroid_cosine": total / (count * (count - 1))}
