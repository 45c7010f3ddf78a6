"""Several temporal heads on the same features."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, cast

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.interfaces import Outputs, TemporalHead, named_outputs
from mmsurg.models.parts import build_part


@MODELS.register_module()
class EnsembleHead(TemporalHead):
    """Averages the logits of heads, each of which learns from its own loss.

    Args:
        in_channels: The width of the features.
        num_classes: The number of phases.
        heads: `TemporalHead`s by name. One that is None is left out.
        causal: Passed on to the heads.

    Shape:
        Input: features (B, T, in_channels). Output: `logits` (B, T, num_classes), and each head's
        outputs as `<name>.<output>`.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        num_classes: int,
        heads: Mapping[str, Mapping[str, Any] | None],
        causal: bool = True,
    ) -> None:
        super().__init__(in_channels, num_classes)
        offered = {"in_channels": in_channels, "num_classes": num_classes, "causal": causal}
        # Sorted, as a dumped config is, so that it draws the same first weights.
        built = {k: build_part(h, TemporalHead, **offered) for k, h in sorted(heads.items()) if h}
        if not built:
            raise UserError("An EnsembleHead needs a head. Give one in model.cls_head.heads.")
        self.heads = cast(Mapping[str, TemporalHead], nn.ModuleDict(built))
        self.causal = all(head.causal for head in built.values())

    def forward(self, features: Tensor, seconds: Tensor) -> Outputs:
        return self._joined(head(features, seconds) for head in self.heads.values())

    def initial_state(self) -> list[Tensor]:
        return [tensor for head in self.heads.values() for tensor in head.initial_state()]

    def step(
        self, features: Tensor, seconds: Tensor, state: list[Tensor]
    ) -> tuple[Outputs, list[Tensor]]:
        tensors = iter(state)
        steps = [
            head.step(features, seconds, list(islice(tensors, len(head.initial_state()))))
            for head in self.heads.values()
        ]
        return self._joined(o for o, _ in steps), [tensor for _, own in steps for tensor in own]

    def loss(self, outputs: Outputs, targets: Outputs) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = {}
        for name, head in self.heads.items():
            own = {k.partition(".")[2]: v for k, v in outputs.items() if k.startswith(f"{name}.")}
            losses |= {f"{name}.{key}": value for key, value in head.loss(own, targets).items()}
        return losses

    def notes(self) -> list[str]:
        return [note for head in self.heads.values() for note in head.notes()]

    def _joined(self, each: Iterable[Tensor | Outputs]) -> Outputs:
        outputs = {
            f"{name}.{key}": value
            for name, own in zip(self.heads, each, strict=True)
            for key, value in named_outputs(own).items()
        }
        return {"logits": mean_logits(outputs, self.heads), **outputs}


def mean_logits(outputs: Outputs, names: Iterable[str]) -> Tensor:
    """Those of an ensemble of the named heads alone."""
    return torch.stack([outputs[f"{name}.logits"] for name in names]).mean(0)
