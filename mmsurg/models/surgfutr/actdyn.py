"""ActDyn: from a clip's centroids to those of the clip that follows (SurgFUTR Eq. 8 and 10)."""

from typing import Any, NamedTuple

from mmaction.registry import MODELS
from mmaction.utils import OptSampleList
from torch import Tensor, nn

from mmsurg.models.surgfutr.graph_attention import BatchedGATv2, edge_list
from mmsurg.models.surgfutr.sinkhorn import SinkhornStateNeck
from mmsurg.models.tokens import Tokens, as_feature_map
from mmsurg.ops import centroid_adjacency, in_float32


class Forecast(NamedTuple):
    """The `transition` [B, K, K], the `future` centroids [B, K, D], and the head's `features`."""

    transition: Tensor
    future: Tensor
    features: Tensor


@MODELS.register_module()
class ActDynNeck(SinkhornStateNeck):
    """Gives the mean of the current and the predicted centroids, as [B, D, 1, K, 1]."""

    def __init__(
        self,
        *,
        in_channels: int,
        num_layers: int = 1,
        heads: int = 4,
        head_channels: int = 64,
        alpha: float = 1.0,
        temperature: float = 0.05,
        threshold: float = 0.02,
        **clustering: Any,
    ) -> None:
        super().__init__(**clustering)
        self.alpha, self.temperature, self.threshold = alpha, temperature, threshold
        widths = [in_channels] + [heads * head_channels] * num_layers
        self.layers = nn.ModuleList(BatchedGATv2(w, heads, head_channels) for w in widths[:-1])
        self.to_transition = nn.Linear(widths[-1], self.num_clusters)

    @in_float32
    def forecast(self, centroids: Tensor) -> Forecast:
        edges = edge_list(
            centroid_adjacency(centroids, temperature=self.temperature, threshold=self.threshold)
        )
        nodes = centroids
        for layer in self.layers:
            nodes = layer(nodes, edges).relu()
        transition = self.to_transition(nodes).softmax(-1)
        # Without the division, Eq. 11 would compare a doubled state with a plain one.
        future = (transition @ centroids + self.alpha * centroids) / (1 + self.alpha)
        return Forecast(transition, future, as_feature_map((centroids + future)[:, None] / 2))

    def forward(
        self, x: Tokens | Tensor, data_samples: OptSampleList = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        state = self.encode(x)
        return self.forecast(state.centroids).features, state.statistics()
