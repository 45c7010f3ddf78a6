"""What a backbone hands on."""

from typing import Literal, NamedTuple

from torch import Tensor

Pooling = Literal["mean", "max"]


class Tokens(NamedTuple):
    """`features` [B, T, H, W, D], and `saliency` [B, T, H, W], which sums to 1 in each clip."""

    features: Tensor
    saliency: Tensor

    def pooled_steps(self, pooling: Pooling = "mean") -> Tensor:
        """[B, T, D]: each time step's mean or maximum over the picture."""
        if pooling == "max":
            return self.features.flatten(2, 3).max(2).values.float()
        return self.features.float().mean((2, 3))


def as_tokens(output: Tokens | Tensor | tuple[Tensor, ...]) -> Tokens:
    """Accept a stock feature map [B, D, T, H, W], or the last of several, with even saliency."""
    if isinstance(output, Tokens):
        return output
    feature_map = output if isinstance(output, Tensor) else output[-1]
    if feature_map.ndim != 5:
        raise ValueError(f"Expected a feature map [B, D, T, H, W], not {list(feature_map.shape)}.")
    features = feature_map.movedim(1, -1)
    grid = features.shape[:-1]
    return Tokens(features, features.new_ones(grid).float() / grid[1:].numel())


def as_feature_map(states: Tensor) -> Tensor:
    """States [B, T, K, D] in the stock layout [B, D, T, K, 1], which stock heads can pool."""
    return states.movedim(-1, 1).unsqueeze(-1)
