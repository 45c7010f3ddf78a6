"""One state-space layer: Mamba-2's block if causal, and Hydra's if contextual."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.ops import in_float32, scan_matrix, scan_step, short_conv, ssm_scan
from mmsurg.ops.tiling import scan_in_tiles

# Both convolutions read 3 steps back, and the contextual one also 3 ahead.
REACH = 3
NORM_EPSILON = 1e-5
_PROJECTION = ("pre_norm", "in_proj", "dt_bias")


class Projected(NamedTuple):
    """A tile. `mixed` (x, B and C before the convolution) and `segments` include its margins."""

    gate: Tensor
    mixed: Tensor
    dt: Tensor
    segments: Tensor | None


class Carry(NamedTuple):
    """What a scan hands to the next tile."""

    state: Tensor
    last_output: Tensor


class SSMBlock(nn.Module):
    """A pre-norm residual block on [b, T, width]. But for `pre_norm`, its names are Mamba-2's.

    It projects, convolves, scans and gates. `HIDSSMHead` describes the arguments.
    """

    def __init__(
        self,
        width: int,
        *,
        causal: bool = True,
        state_size: int = 64,
        head_channels: int = 64,
        exact_hold: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.inner = 2 * width
        if self.inner % head_channels:
            raise UserError(f"Twice the width, {width}, is no multiple of {head_channels=}.")
        self.causal, self.exact_hold, self.state_size = causal, exact_hold, state_size
        self.heads, self.directions = self.inner // head_channels, 1 if causal else 2
        self.ahead = 0 if causal else REACH
        mixed = self.inner + 2 * state_size * self.directions
        self.sizes = (self.inner, mixed, self.heads * self.directions)

        self.pre_norm = nn.RMSNorm(width, NORM_EPSILON)
        self.in_proj = nn.Linear(width, sum(self.sizes), bias=False)
        self.conv1d = nn.Conv1d(mixed, mixed, REACH + 1 + self.ahead, groups=mixed)
        dt = torch.empty(self.heads).uniform_(math.log(1e-3), math.log(0.1)).exp()
        self.dt_bias = nn.Parameter(dt.expm1().log())
        self.A_log = nn.Parameter(torch.empty(self.heads).uniform_(1, 16).log())
        self.D = nn.Parameter(torch.ones(self.heads))
        for parameter in (self.dt_bias, self.A_log, self.D):
            vars(parameter)["_no_weight_decay"] = True
        self.fc_D = None if causal else nn.Linear(self.inner, self.heads, bias=False)
        self.norm = nn.RMSNorm(self.inner, NORM_EPSILON)
        self.out_proj = nn.Linear(self.inner, width, bias=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, u: Tensor, segments: Tensor | None = None) -> Tensor:
        """`segments` [b, T] numbers the runs 0, 1, 2..., each of which equals a call of its own."""
        weights = [p for name, p in self.named_parameters() if not name.startswith(_PROJECTION)]
        from_future = None if self.causal else self._from_future
        steps = (self._project, from_future, self._finish)
        return scan_in_tiles(u, segments, *steps, self.dropout, weights, (REACH, self.ahead))

    def initial_state(self) -> list[Tensor]:
        """For `step`: the convolution's last inputs, and the scan's state."""
        shape = (self.heads, self.inner // self.heads, self.state_size)
        return [self.D.new_zeros(REACH, self.sizes[1]), self.D.new_zeros(shape)]

    def step(self, u: Tensor, recent: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A causal block's next output for `u` [1, 1, width], and its next state."""
        gate, mixed, dt = _times(self.in_proj, self.pre_norm(u)).split(self.sizes)
        window = torch.cat([recent, mixed[None]])
        weight, bias = self.conv1d.parameters()
        mixed = F.silu((window * weight[:, 0].T).sum(0) + bias)
        x, B, C = mixed.split([self.inner, self.state_size, self.state_size])
        x, dt, A = x.view(self.heads, -1), F.softplus(dt + self.dt_bias), -self.A_log.exp()
        y, state = scan_step(x, dt, A, B, C, state, exact_hold=self.exact_hold)
        gated = y.addcmul(x, self.D[:, None]).view(-1) * F.silu(gate)
        return u + _times(self.out_proj, self.norm(gated)), window[1:], state

    def timescales(self, u: Tensor) -> Tensor:
        """Eq. 6's timescale [b, T, heads], in the forward direction."""
        return self._project(u[:, :0], u, u[:, :0], None).dt[:, :, 0]

    def mixer(self, u: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """x [b, T, h, p], and a function from steps to their rows [b, h, rows, T] of Eq. 9.

        The matrix holds all that mixes x before the gate: each scan, and the diagonal term.
        """
        tile = self._project(u[:, :0], u, u[:, :0], None)
        x, (B, C, *back) = self._convolve(tile)
        A, steps, diagonal = -self.A_log.exp(), u.shape[1], self._diagonal(x).expand(x.shape[:3])

        def scanned(dt: Tensor, B: Tensor, C: Tensor, rows: Tensor) -> Tensor:
            rows = rows if self.causal else rows - 1
            matrix = scan_matrix(dt, A, B, C, rows.clamp(min=0), exact_hold=self.exact_hold)
            return matrix * (rows >= 0)[:, None]

        def rows_of(rows: Tensor) -> Tensor:
            matrix = scanned(tile.dt[:, :, 0], B, C, rows)
            if back:
                dt, back_B, back_C = (part.flip(1) for part in (tile.dt[:, :, 1], *back))
                matrix += scanned(dt, back_B, back_C, steps - 1 - rows).flip(-1)
            matrix[:, :, torch.arange(len(rows)), rows] += diagonal[:, rows].mT
            return matrix

        return x, rows_of

    def _project(
        self, earlier: Tensor, piece: Tensor, later: Tensor, segments: Tensor | None
    ) -> Projected:
        # With no bias in the projection, zeros here are the convolution's own padding.
        earlier = F.pad(earlier, (0, 0, REACH - earlier.shape[1], 0))
        later = F.pad(later, (0, 0, 0, self.ahead - later.shape[1]))
        window = self.pre_norm(torch.cat([earlier, piece, later], 1))
        for_gate, for_mixed, for_dt = self.in_proj.weight.split(self.sizes)
        own = slice(REACH, REACH + piece.shape[1])
        dt = in_float32(F.linear)(window, for_dt)[:, own].unflatten(-1, (self.directions, -1))
        dt = F.softplus(dt + self.dt_bias)
        gate, mixed = F.linear(window[:, own], for_gate), F.linear(window, for_mixed)
        return Projected(gate, mixed, dt, segments)

    def _convolve(self, tile: Projected) -> tuple[Tensor, list[Tensor]]:
        """x [b, T, h, p], and B and C for each direction."""
        weight, bias = self.conv1d.parameters()
        mixed = F.silu(short_conv(tile.mixed, weight, bias, tile.segments, before=REACH))
        x, *rest = mixed.split([self.inner, *[self.state_size] * 2 * self.directions], -1)
        return x.unflatten(-1, (self.heads, -1)), rest

    def _scan(
        self, inputs: tuple[Tensor, ...], segments: Tensor | None, carry: Carry | None
    ) -> tuple[Tensor, Carry]:
        x, dt, B, C = inputs
        state, own, goes_on = carry.state if carry else None, None, None
        if segments is not None:
            own = segments.narrow(1, REACH, x.shape[1])
            goes_on = (own == segments.narrow(1, REACH - 1, x.shape[1]))[..., None, None]
            state = None if state is None else state * goes_on[:, :1]
        y, state = ssm_scan(x, dt, -self.A_log.exp(), B, C, own, state, exact_hold=self.exact_hold)
        if self.causal:
            return y, Carry(state, state.new_empty(0))
        # Hydra delays each scan by a step, so that the diagonal term alone covers the present.
        before, last = y.split([y.shape[1] - 1, 1], 1)
        y = torch.cat([carry.last_output if carry else torch.zeros_like(last), before], 1)
        return y if goes_on is None else y * goes_on, Carry(state, last.clone())

    def _from_future(self, tile: Projected, carry: Carry | None) -> tuple[Tensor, Carry]:
        x, (_, _, B, C) = self._convolve(tile)
        inputs = tuple(part.flip(1) for part in (x, tile.dt[:, :, 1], B, C))
        y, carry = self._scan(
            inputs, None if tile.segments is None else tile.segments.flip(1), carry
        )
        return y.flip(1), carry

    def _diagonal(self, x: Tensor) -> Tensor:
        return self.D if self.fc_D is None else self.D + self.fc_D(x.flatten(2))

    def _finish(
        self, tile: Projected, future: Tensor | None, carry: Carry | None
    ) -> tuple[Tensor, Carry]:
        x, (B, C, *_) = self._convolve(tile)
        y, carry = self._scan((x, tile.dt[:, :, 0], B, C), tile.segments, carry)
        y = y if future is None else y + future
        y = y.addcmul(x, self._diagonal(x).to(x.dtype)[..., None])
        gated = y.flatten(2) * F.silu(tile.gate)
        normed = F.rms_norm(gated, [self.inner], eps=NORM_EPSILON)
        return F.linear(normed, self.out_proj.weight * self.norm.weight), carry


def _times(layer: nn.Linear, x: Tensor) -> Tensor:
    """For one vector, in the weights' precision: a step's time is that of reading them."""
    return layer(x.view(1, -1).to(layer.weight.dtype)).float().view(-1)
