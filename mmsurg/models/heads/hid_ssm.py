"""HID-SSM's temporal model: sections 4.3 and 4.4 of its paper."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.losses.labelled import labelled_cross_entropy, labelled_mean
from mmsurg.models.ssm_block import NORM_EPSILON, SSMBlock
from mmsurg.ops import in_float32
from mmsurg.upstream.old_torch import RMSNorm


@MODELS.register_module()
class HIDSSMHead(nn.Module):
    """Features [b, T, in_channels] to `logits` [b, T, classes], and more as the parts allow.

    The proposal network (PPN) gives `proposals`, whose runs are the `segments` of the local layers
    (LA-SSM). The global layers (GR-SSM) follow, then the phase head and the `progress` head.
    With no local layers there is no PPN, and with `alpha=1` no progress head. With neither, and
    no exact hold, this is plain Mamba-2.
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
        super().__init__()
        if not 0 < alpha <= 1:
            raise UserError(f"model.cls_head.alpha must be above 0 and at most 1, not {alpha}.")
        self.in_channels, self.num_classes = in_channels, num_classes
        self.causal, self.alpha, self.width = causal, alpha, width

        def blocks(count: int) -> list[SSMBlock]:
            sizes = {"state_size": state_size, "head_channels": head_channels}
            return [
                SSMBlock(width, causal=causal, exact_hold=exact_hold, dropout=dropout, **sizes)
                for _ in range(count)
            ]

        self.embed = nn.Identity() if in_channels == width else nn.Linear(in_channels, width)
        self.dropout = nn.Dropout(dropout)
        self.proposal: Any = None
        self.fusion = None
        if local_layers:
            self.proposal = nn.ModuleList([*blocks(proposal_layers), MLP(width, num_classes)])
            self.fusion = MLP(width, width)
        self.local_blocks = nn.ModuleList(blocks(local_layers))
        self.global_blocks = nn.ModuleList(blocks(global_layers))
        self.classifier = MLP(width, num_classes, hidden=0 if linear_classifier else width)
        self.progress = MLP(width, 1) if alpha < 1 else None

    def forward(self, features: Tensor, seconds: Tensor | None = None) -> dict[str, Tensor]:
        """`seconds` [b, T] says when each step is; by default 0, 1, 2..."""
        if seconds is None:
            seconds = torch.arange(features.shape[1], device=features.device)[None]
        return self._run(self.embedded(features, seconds), _AllAtOnce())

    def first_state(self) -> list[Tensor]:
        """In the order in which `step` comes to each part."""
        proposal = list(self.proposal or ())[:-1]
        state = [tensor for block in proposal for tensor in block.first_state()]
        if self.proposal is not None:
            state.append(self.classifier.output.weight.new_zeros(1, 1))
        blocks: Any = (*self.local_blocks, *self.global_blocks)
        return state + [tensor for block in blocks for tensor in block.first_state()]

    def step(
        self, features: Tensor, second: Tensor, state: Sequence[Tensor]
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """A causal head's outputs for one more step [1, 1, in_channels], and its next state."""
        walk = _OneStep(state)
        return self._run(self.embedded(features, second), walk), walk.next_state

    def embedded(self, features: Tensor, seconds: Tensor) -> Tensor:
        return self.dropout(self.embed(features).to(features.dtype))

    def _run(self, u: Tensor, walk: "_AllAtOnce | _OneStep") -> dict[str, Tensor]:
        outputs = {}
        if self.proposal is not None and self.fusion is not None:
            *blocks, propose = self.proposal
            outputs["proposals"] = propose(reduce(walk.through, blocks, u))
            outputs["segments"] = walk.segments(outputs["proposals"].argmax(-1))
            for block in self.local_blocks:
                u = walk.through(u, block, outputs["segments"])
            u = u + self.dropout(self.fusion(u))
        return outputs | self.read(reduce(walk.through, self.global_blocks, u))

    def read(self, u: Tensor) -> dict[str, Tensor]:
        outputs = {"logits": self.classifier(u)}
        if self.progress is not None:
            outputs["progress"] = self.progress(u).squeeze(-1).sigmoid()
        return outputs

    def answers(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The outputs that users see."""
        progress = {"progress": outputs["progress"]} if "progress" in outputs else {}
        return {"probabilities": outputs["logits"].softmax(-1), **progress}

    def loss(self, outputs: Mapping[str, Tensor], truth: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Eq. 11, and the PPN's own cross-entropy. Seconds labelled -1 give no loss."""
        labels = truth["label"]
        losses = {"loss_phase": self.alpha * labelled_cross_entropy(outputs["logits"], labels)}
        if "progress" in outputs:
            error = (outputs["progress"] - truth["progress"]).square()
            losses["loss_progress"] = (1 - self.alpha) * labelled_mean(error, labels)
        if "proposals" in outputs:
            losses["loss_proposal"] = labelled_cross_entropy(outputs["proposals"], labels)
        return losses


class _AllAtOnce:
    def through(self, u: Tensor, block: Any, segments: Tensor | None = None) -> Tensor:
        return block(u, segments)

    def segments(self, phases: Tensor) -> Tensor:
        return F.pad(phases[:, 1:] != phases[:, :-1], (1, 0)).cumsum(1)


class _OneStep:
    """Here `segments` is 1 if the step goes on with the last one's segment, and else 0."""

    def __init__(self, state: Sequence[Tensor]) -> None:
        self.state, self.next_state = iter(state), list[Tensor]()

    def through(self, u: Tensor, block: Any, segments: Tensor | None = None) -> Tensor:
        own = [next(self.state), next(self.state)]
        u, *own = block.step(u, *(own if segments is None else (s * segments for s in own)))
        self.next_state += own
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
        self.hidden = nn.Sequential(RMSNorm(width, NORM_EPSILON), *layers)
        self.output = nn.Linear(hidden or width, outputs)

    def forward(self, u: Tensor) -> Tensor:
        return in_float32(self.output.__call__)(self.hidden(u))
