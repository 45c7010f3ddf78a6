"""The selective state-space scan of HID-SSM's Eq. 6 and 8, and its matrix form (Eq. 9 and 10)."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsurg.upstream.mamba_import import triton_scan

CHUNK = 64
# Chunks are joined this many at a time, which keeps the whole scan linear in its length.
_CHUNKS_IN_SPAN = 64
# A log decay whose exponential is exactly 0. It is finite, so that 0 times it is 0.
_RESET = -1e4
# Smaller decays count as 0: subnormal numbers slow many CPUs a hundredfold.
_NEGLIGIBLE_LOG2 = -64.0


def ssm_scan(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    segments: Tensor | None = None,
    state: Tensor | None = None,
    *,
    exact_hold: bool = True,
) -> tuple[Tensor, Tensor]:
    """y[t] = s[t] C[t], where s[t] = exp(dt[t] A) s[t-1] + expm1(dt[t] A) / A x[t] B[t].

    x [b, T, h, p]; dt [b, T, h], positive; A [h], negative; B, C [b, T, n]. The state restarts
    from zero wherever `segments` (int [b, T]) changes. `state` [b, h, p, n] is s[-1], and reaches
    the first segment only. Without `exact_hold` the input term is Mamba-2's, dt x B.

    Returns y, like x, and the last state. Decays and states are float32 or wider.
    """
    _require_shapes(x, dt, A, B, C, segments, state)
    wide = torch.promote_types(x.dtype, torch.float32)
    if state is None:
        state = x.new_zeros(len(x), *x.shape[2:], B.shape[-1])
    dt, A, state, B, C = dt.to(wide), A.to(wide), state.to(wide), B.to(x.dtype), C.to(x.dtype)
    if x.shape[1] == 0:
        return x, state
    with torch.autocast(x.device.type, enabled=False):
        scan = _on_triton if _suits_triton(x, B) else _on_pytorch
        return scan(x, dt, A, B, C, _starts(segments), state, _input_gain(dt, A, exact_hold))


def scan_step(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, state: Tensor, *, exact_hold: bool
) -> tuple[Tensor, Tensor]:
    """One step of `ssm_scan`, without the axes b and T, in as few operations as it takes."""
    decay = (dt * A).exp()
    # expm1(z) as tanh(z / 2) (exp(z) + 1), which is as exact and which ONNX has.
    gain = (dt * A / 2).tanh() * (decay + 1) / A if exact_hold else dt
    state = (state * decay[:, None, None]).addcmul_((x * gain[:, None])[..., None], B)
    return state @ C, state


def scan_matrix(
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    rows: Tensor,
    segments: Tensor | None = None,
    *,
    exact_hold: bool = True,
) -> Tensor:
    """[b, h, rows, T]: the weight of each step's x in the y of each step in `rows`."""
    log_decay = _log_decay(dt, A, _starts(segments)).mT[:, :, None]
    offset = torch.arange(dt.shape[1], device=dt.device) - rows[:, None]
    # Summed backwards from each row, so that no two large sums are subtracted.
    later = F.pad(log_decay.masked_fill(offset > 0, 0)[..., 1:], (0, 1))
    decay = later.flip(-1).cumsum(-1).flip(-1).masked_fill(offset > 0, -math.inf).exp()
    return decay * (C[:, rows] @ B.mT)[:, None] * _input_gain(dt, A, exact_hold).mT[:, :, None]


def _require_shapes(x: Tensor, *others: Tensor | None) -> None:
    if x.ndim != 4:
        raise ValueError(f"x must be [batch, steps, heads, channels], not {list(x.shape)}.")
    (b, T, h, p), n = x.shape, getattr(others[2], "shape", [0])[-1]
    shapes = {"dt": [b, T, h], "A": [h], "B": [b, T, n], "C": [b, T, n]}
    shapes |= {"segments": [b, T], "state": [b, h, p, n]}
    for (name, shape), tensor in zip(shapes.items(), others, strict=True):
        if tensor is not None and list(tensor.shape) != shape:
            raise ValueError(f"{name} must be {shape} to go with x, not {list(tensor.shape)}.")


def _starts(segments: Tensor | None) -> Tensor | None:
    """bool [b, T]: the steps that begin a segment other than the first."""
    return None if segments is None else F.pad(segments[:, 1:] != segments[:, :-1], (1, 0))


def _log_decay(dt: Tensor, A: Tensor, starts: Tensor | None) -> Tensor:
    log_decay = (dt * A).clamp(min=_RESET)
    return log_decay if starts is None else log_decay.masked_fill(starts[..., None], _RESET)


def _input_gain(dt: Tensor, A: Tensor, exact_hold: bool) -> Tensor:
    if not exact_hold:
        return dt
    # Near 0 the closed form's gradient is lost to cancellation, so its series serves there.
    z, near = dt * A, -0.01
    s = z.clamp(min=near)
    series = dt * (1 + s * (1 / 2 + s * (1 / 6 + s * (1 / 24 + s / 120))))
    return torch.where(z > near, series, z.expm1() / A)


def _suits_triton(x: Tensor, B: Tensor) -> bool:
    # A shorter input, such as a streamed step, would not repay compiling the kernels.
    fits = x.shape[1] >= CHUNK and min(x.shape[-1], B.shape[-1]) >= 16
    return x.is_cuda and x.dtype != torch.float64 and fits and triton_scan() is not None


def _on_triton(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    starts: Tensor | None,
    state: Tensor,
    gain: Tensor,
) -> tuple[Tensor, Tensor]:
    # The kernel multiplies x by dt, which must not have underflowed to 0.
    dt = dt.clamp(min=1e-18)
    scaled = x * (gain / dt).to(x.dtype)[..., None]
    # It gives the initial state to the segment numbered 0.
    numbers = None if starts is None else starts.cumsum(1, dtype=torch.int32)
    return triton_scan()(
        *(scaled, dt.contiguous(), A, B[:, :, None], C[:, :, None], 4 * CHUNK),
        initial_states=state.contiguous(),
        seq_idx=numbers,
        return_final_states=True,
    )


def _on_pytorch(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    starts: Tensor | None,
    state: Tensor,
    gain: Tensor,
) -> tuple[Tensor, Tensor]:
    inputs, span = (x, gain, _log_decay(dt, A, starts), B, C), CHUNK * _CHUNKS_IN_SPAN
    if x.shape[1] <= span:
        return _scan_span(state, *inputs)
    outputs = []
    for pieces in zip(*(tensor.split(span, 1) for tensor in inputs), strict=True):
        y, state = _scan_span(state, *pieces)
        outputs.append(y)
    return torch.cat(outputs, 1), state


def _scan_span(
    state: Tensor, x: Tensor, gain: Tensor, log_decay: Tensor, B: Tensor, C: Tensor
) -> tuple[Tensor, Tensor]:
    """Attention-like products inside each chunk, plus the state that enters it."""
    steps, dtype = x.shape[1], x.dtype
    # From here on the axes are [b, chunks, length, ...].
    x, gain, log_decay, B, C = map(_in_chunks, (x, gain, log_decay, B, C))
    x = x * gain.to(dtype)[..., None]
    mixer = _decays(log_decay.mT).to(dtype) * (C @ B.mT)[:, :, None]
    inside = (mixer @ x.transpose(2, 3)).transpose(2, 3)

    since_start = log_decay.cumsum(2)
    until_end = F.pad(log_decay[:, :, 1:], (0, 0, 0, 1)).flip(2).cumsum(2).flip(2)
    faded = x * _exp(until_end).to(dtype)[..., None]
    added = (faded.flatten(3).mT @ B).view(*x.shape[:2], x.shape[3], -1)
    sources = torch.cat([state.flatten(2)[:, :, None], added.transpose(1, 2)], 2)
    states = _decays(F.pad(since_start[:, :, -1].mT, (1, 0))) @ sources
    entering, last = states.split([x.shape[1], 1], 2)

    entering = entering.transpose(1, 2).to(dtype, memory_format=torch.contiguous_format)
    carried = (C @ entering.reshape(*x.shape[:2], -1, B.shape[-1]).mT).view(x.shape)
    y = (carried * _exp(since_start).to(dtype)[..., None] + inside).flatten(1, 2)
    # A copy, since a view would keep every chunk's state alive.
    return y if y.shape[1] == steps else y[:, :steps], last.reshape(state.shape).clone()


def _in_chunks(tensor: Tensor) -> Tensor:
    """Padding has no gain and no decay, so it leaves the state as it is."""
    length = min(CHUNK, tensor.shape[1])
    if missing := -tensor.shape[1] % length:
        tensor = F.pad(tensor, (0, 0) * (tensor.ndim - 2) + (0, missing))
    return tensor.unflatten(1, (-1, length))


def _decays(log_decay: Tensor) -> Tensor:
    """[..., L] to [..., L, L]: at (i, j), the decay over steps j+1 to i, and 0 if j > i."""
    length = log_decay.shape[-1]
    between, future = _sum_table(length, log_decay.dtype, log_decay.device)
    sums = torch.addmm(future, log_decay.reshape(-1, length), between)
    return _exp2(sums).view(*log_decay.shape, length)


@lru_cache(maxsize=16)
def _sum_table(length: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each sum is added up on its own: differences of a running sum lose small steps."""
    with torch.inference_mode(False):
        steps = torch.arange(length, device=device)
        k, i, j = steps[:, None, None], steps[:, None], steps
        between = ((j < k) & (k <= i)).flatten(1).to(dtype) / math.log(2)
        return between, (j > i).flatten().to(dtype) * _RESET


def _exp(log_decay: Tensor) -> Tensor:
    return _exp2(log_decay / math.log(2))


def _exp2(log2_decay: Tensor) -> Tensor:
    # Unlike exp, exp2 has no slow path for results of 0.
    return torch.threshold_(log2_decay, _NEGLIGIBLE_LOG2, _RESET).exp2()
