import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmsurg.models import SSMBlock
from mmsurg.ops import tiling
from tests.helpers import needs_cuda
from tests.ops.test_scan import recurrence


@pytest.fixture(params=[16, 2048], ids=["tiled", "whole"])
def tile(request, monkeypatch):
    monkeypatch.setattr(tiling, "CPU_TILE", request.param)
    monkeypatch.setattr(tiling, "CPU_STEPS_KEPT", 2 * request.param)


def small_block(**options):
    block = SSMBlock(8, state_size=4, head_channels=4, **options)
    with torch.no_grad():
        for parameter in (block.D, block.norm.weight, block.pre_norm.weight):
            parameter.uniform_(0.5, 1.5)
    return block


def with_gradients(y, *leaves):
    return [y, *torch.autograd.grad(y.sin().sum(), leaves)]


def test_in_mamba2_mode_the_block_equals_transformers_mixer(tile):
    pytest.importorskip("transformers")
    from transformers.models.mamba2.modeling_mamba2 import Mamba2Config, Mamba2Mixer

    block = small_block(exact_hold=False)
    sizes = {"hidden_size": 8, "num_heads": 4, "head_dim": 4, "state_size": 4, "n_groups": 1}
    mixer = Mamba2Mixer(Mamba2Config(**sizes, num_hidden_layers=1), 0)
    mixer.load_state_dict({k: v for k, v in block.state_dict().items() if k != "pre_norm.weight"})
    u, names = torch.randn(2, 97, 8, requires_grad=True), [n for n, _ in mixer.named_parameters()]
    torch.testing.assert_close(
        with_gradients(block(u), u, *map(block.get_parameter, names)),
        with_gradients(u + mixer(block.pre_norm(u)), u, *mixer.parameters()),
        rtol=1e-4,
        atol=1e-4,
    )


def plain_parts(block, u):
    """The gate, x, and x mixed over time, as the papers write them."""
    gate, mixed, dt = block.in_proj(block.pre_norm(u)).split(block.sizes, -1)
    mixed = F.silu(block.conv1d(F.pad(mixed.mT, (3, block.ahead))).mT)
    x, B, C, *back = mixed.split([16] + [4] * 2 * block.directions, -1)
    x, A = x.unflatten(-1, (4, 4)), -block.A_log.exp()
    dt, *back_dt = (F.softplus(part + block.dt_bias) for part in dt.split(4, -1))
    y = recurrence(x, dt, A, B, C)[0]
    if block.causal:
        return gate, x, y + x * block.D[:, None]
    from_future = recurrence(x.flip(1), back_dt[0].flip(1), A, *(part.flip(1) for part in back))[0]
    y, from_future = (F.pad(part, (0, 0, 0, 0, 1, -1)) for part in (y, from_future))
    return gate, x, y + from_future.flip(1) + x * (block.D + block.fc_D(x.flatten(2)))[..., None]


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("steps", [1, 17, 50])
def test_the_block_equals_its_plain_form(tile, causal, steps):
    block, u = small_block(causal=causal).double(), torch.randn(2, steps, 8).double()
    gate, _, y = plain_parts(block, u)
    expected = u + block.out_proj(block.norm(y.flatten(2) * F.silu(gate)))
    torch.testing.assert_close(
        *(with_gradients(y, *block.parameters()) for y in (block(u), expected))
    )


@pytest.mark.parametrize("causal", [True, False])
def test_the_drawn_mixer_times_x_is_the_scans_output(causal):
    block, u = small_block(causal=causal).double(), torch.randn(1, 90, 8).double()
    x, rows_of = block.mixer(u)
    mixed = torch.einsum("bhrt,bthp->brhp", rows_of(torch.arange(90)), x)
    torch.testing.assert_close(mixed, plain_parts(block, u)[2])


@pytest.mark.parametrize("causal", [True, False])
@given(lengths=st.lists(st.sampled_from([1, 2, 3, 13, 16, 32]), min_size=1, max_size=6))
def test_each_segment_equals_a_call_of_its_own(tile, causal, lengths):
    block = small_block(causal=causal).double()
    u = torch.randn(1, sum(lengths), 8).double().requires_grad_()
    segments = torch.repeat_interleave(torch.tensor(lengths))[None]
    apart = torch.cat([block(part) for part in u.split(lengths, 1)], 1)
    torch.testing.assert_close(with_gradients(block(u, segments), u), with_gradients(apart, u))


def test_a_long_input_keeps_little_for_the_backward_pass(monkeypatch):
    def kept_bytes(tile):
        monkeypatch.setattr(tiling, "CPU_TILE", tile)
        monkeypatch.setattr(tiling, "CPU_STEPS_KEPT", 2 * tile)
        with torch.profiler.profile(profile_memory=True) as profile:
            y = block(u)
        assert y.requires_grad
        return sum(event.self_cpu_memory_usage for event in profile.events())

    block, u = SSMBlock(128), torch.randn(1, 2048, 128)
    assert kept_bytes(512) < 0.4 * kept_bytes(2048)


@needs_cuda
@pytest.mark.parametrize("causal", [True, False])
def test_a_gpu_gives_what_a_cpu_does(causal):
    block, u = SSMBlock(64, causal=causal), torch.randn(1, 9000, 64, requires_grad=True)
    segments = torch.arange(9000)[None] // 1000
    expected = with_gradients(block(u, segments), u)
    ours = with_gradients(block.cuda()(u.cuda(), segments.cuda()).cpu(), u)
    torch.testing.assert_close(ours, expected, rtol=2e-2, atol=2e-2)
