"""Weighing a model's loss terms."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsurg.errors import UserError, listing


class LossWeights(nn.Module):
    """Fixed weights, or with `learnable`, weights that start from them.

    A learned term is weight * (loss / v + log(1 + v)). Ignoring a loss takes a large v, which the
    second part punishes, so no weight falls to zero.
    """

    def __init__(
        self, defaults: Mapping[str, float], chosen: Mapping[str, float] | None, learnable: bool
    ) -> None:
        super().__init__()
        self.weights = {**defaults, **(chosen or {})}
        if unknown := self.weights.keys() - defaults.keys():
            raise UserError(
                f"model.loss_weights has no term {listing(unknown)}. Use {listing(defaults)}."
            )
        self.log_variance = nn.Parameter(torch.zeros(len(defaults))) if learnable else None
        if self.log_variance is not None:
            vars(self.log_variance)["_no_weight_decay"] = True

    def forward(self, terms: Mapping[str, Tensor]) -> dict[str, Tensor]:
        # A term of weight 0 stays in the graph: DDP waits for a gradient on every parameter.
        losses = {}
        for index, (name, weight) in enumerate(self.weights.items()):
            term = terms[name]
            if self.log_variance is not None:
                log_variance = self.log_variance[index]
                term = term * (-log_variance).exp() + F.softplus(log_variance)
            losses[f"loss_{name}"] = weight * term
        return losses
