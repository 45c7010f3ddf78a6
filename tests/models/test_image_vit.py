import pytest
import torch
import torch.nn.functional as F

from mmsurg import UserError
from mmsurg.models import SalientImageViT
from mmsurg.models.backbones.token_cache import TokenCache, keeping_tokens
from tests.helpers import needs_cuda

TINY = dict(model_name="test_vit.r160_in1k", size=32, depth=2, patch_size=8, num_frames=3)


def count_frames(vit):
    counts = []
    vit.model.patch_embed.register_forward_hook(lambda _, given, __: counts.append(len(given[0])))
    return counts


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("options", [{}, dict(reg_tokens=4, qk_norm=True)])
def test_tokens_and_saliency_are_timms_own(frozen, options):
    vit, clips = (
        SalientImageViT(**TINY, **options, frozen=frozen).eval(),
        torch.randn(2, 3, 3, 32, 32),
    )
    tokens, saliency = vit(clips)
    attention, maps = vit.model.blocks[-1].attn, []
    attention.fused_attn = False
    attention.attn_drop.register_forward_hook(lambda *call: maps.append(call[-1]))
    expected = vit.model.forward_features(clips[1, :, 2][None])[0, -16:]
    torch.testing.assert_close(tokens[1, 2], expected.view(4, 4, -1))
    drawn = F.normalize(maps[0][0].mean(0).amax(0)[-16:], p=1, dim=0)
    torch.testing.assert_close(saliency[1, 2], drawn.view(4, 4) / 3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_frozen_vit_trains_only_its_adapter(frozen, device):
    vit = SalientImageViT(**TINY, frozen=frozen, adapter_channels=5, drop_path_rate=0.5).to(device)
    vit.train()(torch.randn(2, 3, 3, 32, 32, device=device)).features.sum().backward()
    trained = {name.partition(".")[0] for name, p in vit.named_parameters() if p.grad is not None}
    assert trained == ({"adapter"} if frozen else {"adapter", "model"})
    assert vit.model.training != frozen


@pytest.mark.parametrize("pooling", ["map", "avg"])
def test_every_parameter_that_trains_gets_a_gradient(pooling):
    vit = SalientImageViT(**TINY, global_pool=pooling)
    vit(torch.randn(1, 3, 3, 32, 32)).features.sum().backward()
    assert all((p.grad is not None) == p.requires_grad for p in vit.parameters())


def test_a_frame_is_encoded_once_for_each_set_of_weights_and_precision():
    vit, frames = SalientImageViT(**TINY, frozen=True), torch.randn(3, 4, 32, 32)
    counts, clips = count_frames(vit), torch.stack([frames[:, :3], frames[:, 1:]])
    with keeping_tokens():
        first = vit(clips).features
        assert torch.equal(vit(clips.flip(0)).features, first.flip(0)) and sum(counts) == 4
        with keeping_tokens(torch.bfloat16):
            assert not torch.equal(vit(clips).features, first) and sum(counts) == 8
        other = SalientImageViT(**TINY).eval()
        vit.load_state_dict(other.state_dict())
        torch.testing.assert_close(vit(clips), other(clips))


def test_the_cache_keeps_to_its_size():
    cache, frames, encoded = TokenCache(max_bytes=3 * 8), torch.randn(9, 2), []

    def encoder(some):
        encoded.extend(some)
        return (2 * some,)

    for chosen, total in (([*range(9)], 9), ([8, 6, 7, 7], 9), ([0], 10)):
        assert torch.equal(cache.encode(frames[chosen], encoder, "")[0], 2 * frames[chosen])
        assert len(encoded) == total


def test_a_model_without_patch_tokens_is_refused():
    with pytest.raises(UserError, match="not a plain ViT"):
        SalientImageViT(model_name="test_resnet")
