"""HID-SSM's temporal model: sections 4.3 and 4.4 of its paper."""

from collections.abc import Iterable
from functools import reduce
from typing import cast

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.hid_ssm.block import NORM_EPSILON, SSMBlock
from mmsurg.models.interfaces import Outputs, TemporalHead
from mmsurg.ops import in_float32
from mmsurg.ops.losses import labelled_mean


@MODELS.register_module()
class HIDSSMHead(TemporalHead):
    """HID-SSM's temporal model. With no local layers, progress or exact hold it is plain Mamba-2.

    The proposal network (PPN) gives `proposals`, whose runs are the `segments` of the local layers
    (LA-SSM). The global layers (GR-SSM) follow, then the phase head and the `progress` head.

    Args:
        in_channels: The width of the features.
        num_classes: The number of phases.
        width: The width of every layer.
        causal: Whether a second sees only the past (Mamba-2) or the whole video (Hydra).
        proposal_layers: The PPN's layers.
        local_layers: LA-SSM's layers. With 0 there is no PPN.
        global_layers: GR-SSM's layers.
        alpha: The weight of the phase loss in Eq. 11. With 1 there is no progress head.
        state_size: The size of each scan's state.
        head_channels: The channels of each scan head.
        exact_hold: Eq. 6's zero-order hold for the input term, in place of Mamba-2's dt B x.
        dropout: Applied to the features and to each layer's update.
        linear_classifier: Makes the phase head one linear layer.

    Shape:
        Input: features (B, T, in_channels). Output: `logits` (B, T, num_classes), and the others.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        num_classes: int,
        width: int = 768,
        causal: bool = True,
        proposal_layers: int = 3,
        local_layers: int = 1,
        global_layers: int = 4,
        alpha: float = 0.7,
        state_size: int = 64,
        head_channels: int = 64,
        exact_hold: bool = True,
        dropout: float = 0.0,
        linear_classifier: bool = False,
    ) -> None:
        super().__init__(in_channels, num_classes)
        if not 0 < alpha <= 1:
            raise UserError(f"model.cls_head.alpha must be above 0 and at most 1, not {alpha}.")
        self.causal, self.alpha, self.width = causal, alpha, width

        def blocks(count: int) -> list[SSMBlock]:
            sizes = {"state_size": state_size, "head_channels": head_channels}
            return [
                SSMBlock(width, causal=causal, exact_hold=exact_hold, dropout=dropout, **sizes)
                for _ in range(count)
            ]

        self.embed = nn.Identity() if in_channels == width else nn.Linear(in_channels, width)
        self.dropout = nn.Dropout(dropout)
        self.proposal = self.fusion = None
        if local_layers:
            self.proposal = nn.ModuleList([*blocks(proposal_layers), MLP(width, num_classes)])
            self.fusion = MLP(width, width)
        self.local_blocks = nn.ModuleList(blocks(local_layers))
        self.global_blocks = nn.ModuleList(blocks(global_layers))
        self.classifier = MLP(width, num_classes, hidden=0 if linear_classifier else width)
        self.progress = MLP(width, 1) if alpha < 1 else None

    def forward(self, features: Tensor, seconds: Tensor | None = None) -> Outputs:
        if seconds is None:
            seconds = torch.arange(features.shape[1], device=features.device)[None]
        return self._run(self.embed_features(features, seconds), _WholeVideo())

    def initial_state(self) -> list[Tensor]:
        """In the order in which `step` comes to each part."""
        state = _initial_states(self.proposal or ())
        if self.proposal is not None:
            state.append(self.classifier.output.weight.new_zeros(1, 1))
        return state + _initial_states([*self.local_blocks, *self.global_blocks])

    def step(
        self, features: Tensor, seconds: Tensor, state: list[Tensor]
    ) -> tuple[Outputs, list[Tensor]]:
        mode = _OneStep(state)
        return self._run(self.embed_features(features, seconds), mode), mode.next_state

    def embed_features(self, features: Tensor, seconds: Tensor) -> Tensor:
        return self.dropout(self.embed(features).to(features.dtype))

    def _run(self, u: Tensor, mode: _WholeVideo | _OneStep) -> dict[str, Tensor]:
        outputs = {}
        if self.proposal is not None and self.fusion is not None:
            *blocks, propose = self.proposal
            outputs["proposals"] = propose(reduce(mode.apply, blocks, u))
            outputs["segments"] = mode.segments(outputs["proposals"].argmax(-1))
            for block in self.local_blocks:
                u = mode.apply(u, block, outputs["segments"])
            u = u + self.dropout(self.fusion(u))
        return outputs | self.output_heads(reduce(mode.apply, self.global_blocks, u))

    def output_heads(self, u: Tensor) -> dict[str, Tensor]:
        outputs = {"logits": self.classifier(u)}
        if self.progress is not None:
            outputs["progress"] = self.progress(u).squeeze(-1).sigmoid()
        return outputs

    def predict(self, outputs: Outputs) -> dict[str, Tensor]:
        progress = {"progress": outputs["progress"]} if "progress" in outputs else {}
        return super().predict(outputs) | progress

    def loss(self, outputs: Outputs, targets: Outputs) -> dict[str, Tensor]:
        """Eq. 11, and the PPN's own loss. Unlabelled seconds give none."""
        labels = targets["label"]
        losses = {"loss_cls": self.alpha * self.task.loss(outputs["logits"], labels)}
        if "progress" in outputs:
            if "progress" not in targets:
                raise UserError("This task has no progress to learn. Set model.cls_head.alpha=1.")
            error = (outputs["progress"] - targets["progress"]).square()
            losses["loss_progress"] = (1 - self.alpha) * labelled_mean(error, labels)
        if "proposals" in outputs:
            losses["loss_proposal"] = self.task.loss(outputs["proposals"], labels)
        return losses


def _initial_states(layers: Iterable[nn.Module]) -> list[Tensor]:
    return [s for layer in layers if isinstance(layer, SSMBlock) for s in layer.initial_state()]


class _WholeVideo:
    def apply(self, u: Tensor, block: nn.Module, segments: Tensor | None = None) -> Tensor:
        return block(u, segments)

    def segments(self, phases: Tensor) -> Tensor:
        return F.pad(phases[:, 1:] != phases[:, :-1], (1, 0)).cumsum(1)


class _OneStep:
    """Here `segments` is 1 if the step continues the last one's segment, and else 0."""

    def __init__(self, state: list[Tensor]) -> None:
        self.state, self.next_state = iter(state), list[Tensor]()

    def apply(self, u: Tensor, block: nn.Module, segments: Tensor | None = None) -> Tensor:
        state = [next(self.state), next(self.state)]
        state = state if segments is None else [tensor * segments for tensor in state]
        u, *state = cast(SSMBlock, block).step(u, *state)
        self.next_state += state
        return u

    def segments(self, phases: Tensor) -> Tensor:
        self.next_state.append(phases.float())
        return (phases.float() == next(self.state)).float()


class MLP(nn.Module):
    """With `hidden` 0 it is linear. Its last layer stays in float32."""

    def __init__(self, width: int, outputs: int, *, hidden: int | None = None) -> None:
        super().__init__()
        hidden = width if hidden is None else hidden
        layers = [nn.Linear(width, hidden), nn.GELU()] if hidden else []
        self.hidden = nn.Sequential(nn.RMSNorm(width, NORM_EPSILON), *layers)
        self.output = nn.Linear(hidden or width, outputs)

    def forward(self, u: Tensor) -> Tensor:
        return in_float32(self.output.__call__)(self.hidden(u))
