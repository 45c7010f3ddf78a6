"""SurgFUTR's Eq. 9: the earth mover's distance between two transition matrices."""

import torch
from geomloss import SamplesLoss
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.ops import in_float32
from mmsurg.ops.losses import weighted_mean


@MODELS.register_module()
class TransitionEMDLoss(nn.Module):
    """Row i of each matrix is a distribution over the teacher's future centroids.

    The loss is the mean over the rows of clusters that are not empty.
    """

    def __init__(self, *, blur: float = 0.01, scaling: float = 0.8) -> None:
        super().__init__()
        # geomloss's default scaling, 0.5, anneals too fast and reads a quarter too low.
        self.blur, self.scaling = blur, scaling

    @in_float32
    def forward(self, predicted: Tensor, target: Tensor, centroids: Tensor) -> Tensor:
        """`predicted` and `target` are [B, K, K], and `centroids` [B, K, D]."""
        count = centroids.shape[1]
        points = _with_unit_cost(centroids).repeat_interleave(count, dim=0)
        is_used = target.sum(-1, keepdim=True) > 0
        target = target.where(is_used, 1 / count)
        # The largest distance that the scaling allows. Left out, it would depend on the batch.
        diameter = (2 * (count - 1)) ** 0.5
        settings = {"p": 2, "blur": self.blur, "scaling": self.scaling, "diameter": diameter}
        divergence = sinkhorn_divergence if points.is_cpu else stacked_sinkhorn_divergence
        # geomloss turns gradients on behind its caller's back; leaving the block undoes that.
        with torch.set_grad_enabled(torch.is_grad_enabled()):
            rows = divergence(predicted.flatten(0, 1), target.flatten(0, 1), points, **settings)
        return weighted_mean(rows, is_used.flatten())


def sinkhorn_divergence(a: Tensor, b: Tensor, points: Tensor, **settings: float) -> Tensor:
    """Between the weights `a` and `b` [N, K] on `points` [N, K, D]. The settings are geomloss's."""
    return SamplesLoss("sinkhorn", backend="tensorized", **settings)(a, points, b, points)


def stacked_sinkhorn_divergence(a: Tensor, b: Tensor, points: Tensor, **settings: float) -> Tensor:
    """The same from one batch of its three problems: half the kernels, for half more arithmetic."""
    first, second, points = torch.cat([a, a, b]), torch.cat([b, a, b]), points.repeat(3, 1, 1)
    ab, aa, bb = sinkhorn_divergence(first, second, points, debias=False, **settings).chunk(3)
    return ab - (aa + bb) / 2


@torch.no_grad()
def _with_unit_cost(centroids: Tensor) -> Tensor:
    """The centroids in their own span, scaled so that half a pair's squared distance averages 1."""
    centred = centroids - centroids.mean(1, keepdim=True)
    points = torch.linalg.qr(centred.mT, mode="r").R.mT
    mean_cost = points.square().sum((1, 2), keepdim=True) / (centroids.shape[1] - 1)
    return points / mean_cost.sqrt().clamp_min(1e-12)
