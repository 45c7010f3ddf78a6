import pytest
import torch

from mmsurg.ops import attention, self_attention


def plain(projected):
    queries, keys, values = projected.permute(2, 0, 3, 1, 4)
    weights = (queries @ keys.mT / queries.shape[-1] ** 0.5).softmax(-1)
    return (weights @ values).transpose(1, 2).flatten(2)


def error(found, expected):
    return ((found.double() - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("at_once", [1, 2 * 40**2, 6 * 40**2, 2**22])
@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_values_and_gradients_equal_the_plain_form(monkeypatch, at_once, dtype, limit):
    monkeypatch.setattr(attention, "_WEIGHTS_AT_ONCE", at_once)
    given = torch.randn(5, 40, 3, 3, 16).to(dtype).requires_grad_()
    exact, push = given.detach().double().requires_grad_(), torch.randn(5, 40, 48).to(dtype)
    found, expected = self_attention(given), plain(exact)
    found.backward(push), expected.backward(push.double())
    assert error(found, expected) < limit
    assert error(given.grad, exact.grad) < limit


@pytest.mark.parametrize("sign", [1, -1])
def test_scores_that_would_overflow_or_vanish_are_still_right(sign):
    given = torch.randn(2, 30, 3, 2, 16).bfloat16()
    given[:, :, 0, :, 0], given[:, :, 1, :, 0] = 16, sign * 24
    found = self_attention(given.requires_grad_())
    found.sum().backward()
    # bf16 itself rounds a score of about 100 to half a unit.
    assert error(found, plain(given.detach().double())) < 0.3
    assert given.grad.isfinite().all()
