"""HID-SSM's temporal model: sections 4.3 and 4.4 of its paper."""

from collections.abc import Mapping

import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.losses.labelled import labelled_cross_entropy, labelled_mean
from mmsurg.models.ssm_block import NORM_EPSILON, SSMBlock
from mmsurg.ops import in_float32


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
        self.causal, self.alpha = causal, alpha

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
            self.proposal = nn.Sequential(*blocks(proposal_layers), _MLP(width, num_classes))
            self.fusion = _MLP(width, width)
        self.local_blocks = nn.ModuleList(blocks(local_layers))
        self.global_blocks = nn.Sequential(*blocks(global_layers))
        self.classifier = _MLP(width, num_classes, is_linear=linear_classifier)
        self.progress = _MLP(width, 1) if alpha < 1 else None

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        u, outputs = self.dropout(self.embed(features).to(features.dtype)), {}
        if self.proposal is not None and self.fusion is not None:
            outputs["proposals"] = self.proposal(u)
            phases = outputs["proposals"].argmax(-1)
            outputs["segments"] = F.pad(phases[:, 1:] != phases[:, :-1], (1, 0)).cumsum(1)
            for block in self.local_blocks:
                u = block(u, outputs["segments"])
            u = u + self.dropout(self.fusion(u))
        u = self.global_blocks(u)
        outputs["logits"] = self.classifier(u)
        if self.progress is not None:
            outputs["progress"] = self.progress(u).squeeze(-1).sigmoid()
        return outputs

    def loss(
        self, outputs: Mapping[str, Tensor], labels: Tensor, progress: Tensor
    ) -> dict[str, Tensor]:
        """Eq. 11, and the PPN's own cross-entropy. Seconds labelled -1 give no loss."""
        losses = {"loss_phase": self.alpha * labelled_cross_entropy(outputs["logits"], labels)}
        if "progress" in outputs:
            error = (outputs["progress"] - progress).square()
            losses["loss_progress"] = (1 - self.alpha) * labelled_mean(error, labels)
        if "proposals" in outputs:
            losses["loss_proposal"] = labelled_cross_entropy(outputs["proposals"], labels)
        return losses


class _MLP(nn.Module):
    def __init__(self, width: int, outputs: int, *, is_linear: bool = False) -> None:
        super().__init__()
        hidden = [] if is_linear else [nn.Linear(width, width), nn.GELU()]
        self.hidden = nn.Sequential(nn.RMSNorm(width, NORM_EPSILON), *hidden)
        self.output = nn.Linear(width, outputs)

    def forward(self, u: Tensor) -> Tensor:
        return in_float32(self.output.__call__)(self.hidden(u))
