import sys
from contextlib import nullcontext
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmsurg.ops import scan, scan_matrix, short_conv, ssm_scan
from mmsurg.ops.scan import CHUNK
from tests.helpers import needs_cuda, run

needs_mamba = pytest.mark.skipif(find_spec("mamba_ssm") is None, reason="needs mamba-ssm")
DT_RANGES = {"usual": (-3, -1), "tiny": (-8, -6), "huge": (2, 5), "mixed": (-7, 5)}


def recurrence(x, dt, A, B, C, segments=None, state=None, *, exact_hold=True):
    state = x.new_zeros(len(x), *x.shape[2:], B.shape[-1]) if state is None else state
    decay = (dt * A).exp()
    if segments is not None:
        decay = decay * (segments == torch.cat([segments[:, :1], segments[:, :-1]], 1))[..., None]
    gain = (dt * A).expm1() / A if exact_hold else dt
    added = (gain[..., None] * x)[..., None] * B[:, :, None, None]
    states = []
    for keep, add in zip(decay[..., None, None].unbind(1), added.unbind(1), strict=True):
        states.append(state := keep * state + add)
    return torch.einsum("bthpn,btn->bthp", torch.stack(states, 1), C), state


def draw(steps, dt="usual", batch=2, channels=4, size=5, device="cpu"):
    """x, dt, A, B, C and a state, for three heads."""
    inputs = [
        torch.randn(batch, steps, 3, channels),
        10 ** torch.empty(batch, steps, 3).uniform_(*DT_RANGES[dt]),
        -torch.tensor([0.3, 2.0, 16.0]),
        torch.randn(batch, steps, size),
        torch.randn(batch, steps, size),
        torch.randn(batch, 3, channels, size),
    ]
    return [tensor.to(device) for tensor in inputs]


def values_and_gradients(function, inputs, segments=None, dtype=torch.float32, **options):
    leaves = [tensor.detach().to(dtype).requires_grad_() for tensor in inputs]
    outputs = function(*leaves[:5], segments, *leaves[5:], **options)
    weights = [
        torch.arange(y.numel(), device=y.device).double().sin().view(y.shape) for y in outputs
    ]
    sum((y * weight).sum() for y, weight in zip(outputs, weights, strict=True)).backward()
    return [*(y.detach() for y in outputs), *(leaf.grad for leaf in leaves)]


def assert_near(ours, expected, share, floor=0.0):
    """Each tensor to a share of its own largest value, so that tiny ones are checked too."""
    for got, wanted in zip(ours, expected, strict=True):
        limit = share * wanted.abs().max().item() + floor
        torch.testing.assert_close(got.double(), wanted.double(), rtol=0, atol=limit)


@pytest.mark.parametrize("dt", DT_RANGES)
@pytest.mark.parametrize("steps", [1, CHUNK - 1, CHUNK + 1, 20_000])
def test_the_scan_equals_a_float64_recurrence(steps, dt):
    # A huge dt has a gradient of 0, but for rounding.
    inputs, floor = draw(steps, dt, batch=1)[:5], 1e-9 if dt == "huge" else 0
    expected = values_and_gradients(recurrence, inputs, dtype=torch.float64)
    assert_near(values_and_gradients(ssm_scan, inputs), expected, 1e-4, floor)


@given(st.integers(1, 200), st.floats(0, 1), st.booleans(), st.integers(0, 99))
def test_resets_and_carried_state_equal_the_recurrence(steps, change, exact_hold, seed):
    torch.manual_seed(seed)
    # The numbers come back, so only their changes can mark the segments.
    inputs, segments = draw(steps), (torch.rand(2, steps) < change**3).cumsum(1) % 2 + 5
    ours, expected = (
        values_and_gradients(function, inputs, segments, torch.float64, exact_hold=exact_hold)
        for function in (ssm_scan, recurrence)
    )
    assert_near(ours, expected, 1e-8)


@given(st.integers(0, 150))
def test_two_calls_that_pass_the_state_on_equal_one(cut):
    x, dt, A, B, C, _ = draw(150)
    first, state = ssm_scan(x[:, :cut], dt[:, :cut], A, B[:, :cut], C[:, :cut])
    second, state = ssm_scan(x[:, cut:], dt[:, cut:], A, B[:, cut:], C[:, cut:], state=state)
    assert_near([torch.cat([first, second], 1), state], ssm_scan(x, dt, A, B, C), 1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("dt", DT_RANGES)
def test_bf16_gives_no_nan_and_stays_near(dt, device):
    inputs = [tensor.bfloat16() for tensor in draw(5000, dt, device=device)]
    segments = torch.arange(5000, device=device).expand(2, -1) // 700
    ours = values_and_gradients(ssm_scan, inputs, segments, torch.bfloat16)
    assert all(tensor.isfinite().all() for tensor in ours)
    assert [tensor.dtype for tensor in ours[:2]] == [torch.bfloat16, torch.float32]
    assert_near(ours[:2], values_and_gradients(ssm_scan, inputs, segments)[:2], 0.03)


@pytest.mark.parametrize("dt", DT_RANGES)
def test_the_matrix_times_x_is_the_output(dt):
    x, dt, A, B, C, _ = draw(150, dt)
    segments, rows = torch.arange(150).expand(2, -1) // 70, torch.tensor([0, 69, 70, 149, 5])
    matrix = scan_matrix(dt, A, B, C, rows, segments)
    expected = ssm_scan(x, dt, A, B, C, segments)[0][:, rows]
    assert_near([torch.einsum("bhrt,bthp->brhp", matrix, x)], [expected], 1e-5)


def test_a_wrong_shape_is_named():
    x, dt, A, B, C, _ = draw(9)
    with pytest.raises(ValueError, match=r"C must be \[2, 9, 5\]"):
        ssm_scan(x, dt, A, B, C[:, :8])


@pytest.mark.parametrize("taps", [4, 7])
def test_the_short_convolution_equals_torchs_on_each_segment(taps):
    conv = torch.nn.Conv1d(6, 6, taps, groups=6).double()
    x, margins = torch.randn(1, 12, 6).double().requires_grad_(), (3, taps - 4)
    segments = torch.tensor([[0] * 5 + [1] + [2] * 6])
    pad = torch.nn.functional.pad
    expected = torch.cat([conv(pad(part.mT, margins)).mT for part in x.split([5, 1, 6], 1)], 1)
    window, numbers = pad(x, (0, 0, *margins)), pad(segments, margins, value=-1)
    ours = short_conv(window, conv.weight, conv.bias, numbers, before=3)
    for_both = [
        [y, *torch.autograd.grad(y.sin().sum(), (x, conv.weight, conv.bias))]
        for y in (ours, expected)
    ]
    assert_near(*for_both, 1e-10)


def compare_with_triton(device, share):
    inputs = draw(600, batch=1, channels=16, size=16, device=device)
    inputs[2] = inputs[2] / 50
    for cuts in ([], [40, 256, 300], [520]):
        is_past = torch.arange(600)[:, None] >= torch.tensor(cuts)
        segments = is_past.sum(1)[None].to(device) + 3 if cuts else None
        results = []
        for on_triton in (True, False):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(scan, "_suits_triton", lambda *_, answer=on_triton: answer)
                results.append(values_and_gradients(ssm_scan, inputs, segments))
        assert_near(*results, share)


@needs_cuda
@needs_mamba
def test_triton_and_pytorch_agree_on_a_gpu():
    x, _, _, B, _, _ = draw(600, channels=16, size=16, device="cuda")
    assert scan._suits_triton(x, B)
    # Triton multiplies float32 matrices as TF32.
    compare_with_triton("cuda", 1e-2)


def compare_in_the_interpreter():
    torch.cuda.device = lambda *_: nullcontext()
    torch.cuda.get_device_properties = lambda *_: SimpleNamespace(multi_processor_count=2)
    torch.manual_seed(0)
    compare_with_triton("cpu", 1e-4)
    assert "mamba_ssm" not in sys.modules


@needs_mamba
def test_triton_and_pytorch_agree_in_tritons_interpreter(pytestconfig):
    program = "from tests.ops.test_scan import compare_in_the_interpreter as c; c()"
    path = ":".join([str(pytestconfig.rootpath), *sys.path])
    run("-c", program, env={"TRITON_INTERPRET": "1", "PYTHONPATH": path})
