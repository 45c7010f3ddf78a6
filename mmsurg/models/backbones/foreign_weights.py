"""The layouts in which other projects save an image backbone."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

# Where the tensors may be: VISSL (SelfSupSurg), DINO's whole checkpoints, and MAE (EndoViT).
_PLACES = (("classy_state_dict", "base_model", "model", "trunk"), ("teacher",), ("model",))
# Outermost first. What lies beside one, such as a student or a projection head, is not needed.
_PREFIXES = ("teacher.", "backbone.", "_feature_blocks.")
# MAE's decoder, which only its pretraining uses.
_UNUSED = ("decoder_", "mask_token")


def backbone_tensors(contents: Mapping[str, Any]) -> dict[str, Tensor]:
    for place in _PLACES:
        if isinstance(contents.get(place[0]), Mapping):
            for key in place:
                contents = contents.get(key, {})
            break
    named = {key.removeprefix("module."): v for key, v in contents.items() if isinstance(v, Tensor)}
    for prefix in _PREFIXES:
        named = {
            k.removeprefix(prefix): v for k, v in named.items() if k.startswith(prefix)
        } or named
    return {key: value for key, value in named.items() if not key.startswith(_UNUSED)}
