"""The runner calls `init_weights()` on a model's children, which wipes a timm model's weights."""

from torch import nn


def protect_timm_weights(model: nn.Module) -> None:
    """Mark timm modules as initialised: they are, by the time their constructor returns."""
    for module in model.modules():
        if any(base.__module__.startswith("timm.") for base in type(module).__mro__):
            vars(module)["is_init"] = True
