"""ActDyn: from a clip's centroids to those of the clip that follows (SurgFUTR Eq. 8 and 10)."""

from typing import Any, NamedTuple

import torch
from mmaction.registry import MODELS
from mmaction.utils import OptSampleList
from torch import Tensor, nn

from mmsurg.models.surgfutr.graph_attention import BatchedGATv2, GraphRule, edge_list
from mmsurg.models.surgfutr.sinkhorn import SinkhornStateNeck
from mmsurg.models.tokens import Tokens, as_feature_map
from mmsurg.ops import centred_cosines, in_float32


class Forecast(NamedTuple):
    """The `transition` [B, K, K], the `future` centroids [B, K, D], and the head's `features`."""

    transition: Tensor
    future: Tensor
    features: Tensor


@MODELS.register_module()
class ActDynNeck(SinkhornStateNeck):
    """Predicts the next clip's centroids from the current ones (SurgFUTR, Eq. 8 and 10).

    Unless the clustering is the published one, the transition's logits have two more terms: how
    alike two centroids are, and a bias for each pair of slots. GATv2 alone can tell neither.

    Args:
        in_channels: The width of the tokens. The recognizer fills it in.
        num_layers: GATv2 layers over the centroid graph.
        heads: Attention heads in each layer.
        head_channels: The width of each head.
        alpha: The weight of the current centroids in Eq. 10.
        neighbours: As in `GraphRule`, and so are `temperature` and `threshold`.
        clustering: The arguments of `SinkhornStateNeck`.

    Shape:
        Input: `Tokens`, or a feature map (B, D, T, H, W). Output: the mean of the current and the
        predicted centroids (B, D, 1, K, 1).
    """

    def __init__(
        self,
        *,
        in_channels: int,
        num_layers: int = 1,
        heads: int = 4,
        head_channels: int = 64,
        alpha: float = 1.0,
        neighbours: int | None = None,
        temperature: float | None = None,
        threshold: float | None = None,
        **clustering: Any,
    ) -> None:
        super().__init__(**clustering)
        count, self.alpha = self.num_clusters, alpha
        self.graph = GraphRule(count, neighbours, temperature, threshold)
        widths = [in_channels] + [heads * head_channels] * num_layers
        self.layers = nn.ModuleList(BatchedGATv2(w, heads, head_channels) for w in widths[:-1])
        self.to_transition = nn.Linear(widths[-1], count)
        if self.strength is None:
            self.similarity_weight = nn.Parameter(torch.tensor(2.0))
            self.slot_bias = nn.Parameter(torch.zeros(count, count))

    @in_float32
    def forecast(self, centroids: Tensor) -> Forecast:
        nodes, edges = centroids, edge_list(self.graph(centroids))
        for layer in self.layers:
            nodes = layer(nodes, edges).relu()
        logits = self.to_transition(nodes)
        if self.strength is None:
            logits = logits + self.similarity_weight * centred_cosines(centroids) + self.slot_bias
        transition = logits.softmax(-1)
        # Without the division, Eq. 11 would compare a doubled state with a plain one.
        future = (transition @ centroids + self.alpha * centroids) / (1 + self.alpha)
        return Forecast(transition, future, as_feature_map((centroids + future)[:, None] / 2))

    def forward(
        self, x: Tokens | Tensor, data_samples: OptSampleList = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        state = self.encode(x)
        return self.forecast(state.centroids).features, state.statistics()
