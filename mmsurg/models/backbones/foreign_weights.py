"""The layouts in which other projects save an image backbone."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from torch import Tensor

# Where the tensors may be: VISSL (SelfSupSurg), MAE (EndoViT), and DINO's whole checkpoints.
_PLACES = (("classy_state_dict", "base_model", "model", "trunk"), ("model",), ("teacher",))
_PREFIXES = ("backbone.", "_feature_blocks.")
# MAE's decoder, which only its pretraining uses.
_UNUSED = ("decoder_", "mask_token")


def backbone_tensors(contents: Mapping[str, Any]) -> dict[str, Tensor]:
    for place in _PLACES:
        if isinstance(contents.get(place[0]), Mapping):
            for key in place:
                contents = contents.get(key, {})
            break
    named = {key.removeprefix("module."): v for key, v in contents.items() if isinstance(v, Tensor)}
    # DINO keeps a projection head beside its backbone.
    named = {key: v for key, v in named.items() if key.startswith(_PREFIXES)} or named
    bare = {reduce(str.removeprefix, _PREFIXES, key): value for key, value in named.items()}
    return {key: value for key, value in bare.items() if not key.startswith(_UNUSED)}
