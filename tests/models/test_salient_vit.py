import pytest
import torch
from mmaction.models import VisionTransformer

from mmsurg import UserError
from mmsurg.models import SalientVideoViT

SMALL = dict(embed_dims=24, depth=2, num_heads=3)


def zoo_file(path, **shape):
    """Random weights in the layout of the model zoo's 16-frame checkpoint."""
    stock = VisionTransformer(num_frames=16, **shape)
    for parameter in stock.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    state = {f"backbone.{key}": value for key, value in stock.state_dict().items()}
    torch.save(state | {"cls_head.fc_cls.bias": torch.zeros(400)}, path)
    return {key: value for key, value in stock.state_dict().items() if key != "pos_embed"}


@pytest.mark.parametrize(
    ("shape", "frames", "size"),
    [(SMALL, 4, 32), (SMALL, 20, 48), (dict(embed_dims=384, depth=12, num_heads=6), 8, 224)],
)
def test_tokens_and_saliency_equal_mmaction2s(shape, frames, size):
    torch.manual_seed(0)
    stock = VisionTransformer(
        num_frames=frames, img_size=size, return_feat_map=True, **shape
    ).eval()
    stock.load_state_dict(zoo_file("zoo.pth", **shape), strict=False)
    attention = []
    stock.blocks[-1].attn.attn_drop.register_forward_hook(lambda *call: attention.append(call[2]))
    ours = SalientVideoViT(pretrained="zoo.pth", **shape).eval()
    ours.init_weights()
    clips = torch.randn(2, 3, frames, size, size)
    with torch.no_grad():
        tokens, expected = ours(clips), stock(clips)
    torch.testing.assert_close(tokens.features.movedim(-1, 1), expected, rtol=1e-4, atol=1e-4)
    peaks = attention[0].mean(1).amax(1)
    saliency = peaks / peaks.sum(1, keepdim=True)
    torch.testing.assert_close(tokens.saliency.flatten(1), saliency, rtol=1e-3, atol=1e-7)


def test_bf16_stays_close_to_float32():
    zoo_file("zoo.pth", **SMALL)
    model, clips = (
        SalientVideoViT(pretrained="zoo.pth", **SMALL).eval(),
        torch.randn(2, 3, 4, 32, 32),
    )
    model.init_weights()
    expected = model(clips)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(model(clips), expected, rtol=0.03, atol=0.05)


@pytest.mark.parametrize("change", [dict(depth=1), dict(depth=3), dict(embed_dims=48)])
def test_weights_of_another_model_are_refused(change):
    zoo_file("other.pth", **SMALL | change)
    with pytest.raises(UserError, match=r"other\.pth does not fit"):
        SalientVideoViT(pretrained="other.pth", **SMALL).init_weights()


def test_weights_load_from_a_url(tmp_path, serve):
    expected = zoo_file("served.pth", **SMALL)
    with serve(tmp_path) as address:
        model = SalientVideoViT(pretrained=f"{address}/served.pth", **SMALL)
        model.init_weights()
        with pytest.raises(UserError, match=r"Cannot download.*pretrained=FILE"):
            SalientVideoViT(pretrained=f"{address}/absent.pth", **SMALL).init_weights()
    assert all(torch.equal(value, expected[key]) for key, value in model.state_dict().items())
