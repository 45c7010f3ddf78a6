"""The shipped precision and its shortcuts, beside plain float32."""

import pytest
import torch
from mmaction.models import VisionTransformer
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample

from mmsurg.apis import load_config
from mmsurg.config import resolve
from mmsurg.models import HIDSSMHead, PhaseRecognizer, SalientVideoViT
from mmsurg.models.feature_extractor import FeatureExtractor
from mmsurg.ops import clustering, vit_blocks
from tests.helpers import config_path, needs_cuda

DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
SHAPE = dict(embed_dims=24, depth=3, num_heads=3)


def gradient(model):
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])


def in_both_precisions(model, losses_of, device):
    found = []
    for is_mixed in (False, True):
        model.zero_grad()
        torch.manual_seed(2)
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed):
            losses = {name: value for name, value in losses_of().items() if "loss" in name}
        sum(losses.values()).backward()
        found.append((losses, gradient(model)))
    return found


@pytest.mark.parametrize("tokens_at_once", [1, 16, 1600])
def test_grouped_clips_and_skipped_branches_equal_mmaction2s_blocks(monkeypatch, tokens_at_once):
    monkeypatch.setattr(vit_blocks, "_TOKENS_AT_ONCE", tokens_at_once)
    ours = SalientVideoViT(drop_path_rate=0.5, **SHAPE).double()
    stock = VisionTransformer(num_frames=4, img_size=32, return_feat_map=True, **SHAPE).double()
    stock.load_state_dict(ours.state_dict(), strict=False)
    clips, draws, rand = torch.randn(5, 3, 4, 32, 32).double(), [], torch.rand
    monkeypatch.setattr(torch, "rand", lambda count: draws.append(rand(count)) or draws[-1])
    found = ours(clips).features.movedim(-1, 1)
    # The first block drops nothing, and each other one draws twice for each group of clips.
    by_branch = [torch.cat(draws[branch::4]) for branch in range(4)]
    for block, own in zip(stock.blocks[1:], ours.blocks[1:], strict=True):

        def drop(module, given, x, rate=own.drop_path.drop_prob):
            return x * (by_branch.pop(0) >= rate)[:, None, None] / (1 - rate)

        block.drop_path.register_forward_hook(drop)
    expected = stock(clips)
    torch.testing.assert_close(found, expected)
    found.square().sum().backward(), expected.square().sum().backward()
    for name, parameter in ours.named_parameters():
        torch.testing.assert_close(parameter.grad, stock.get_parameter(name).grad)


@pytest.mark.parametrize("device", DEVICES)
def test_a_surgfutr_step_in_bf16_has_float32s_losses_and_gradient(device, monkeypatch):
    # In noise all tokens are about as salient, so rounding would choose other seeds.
    seeds, first = clustering._seeds, {}
    monkeypatch.setattr(
        clustering, "_seeds", lambda x, saliency, k: seeds(x, first.setdefault(len(x), saliency), k)
    )
    options = {"model.backbone.pretrained": None, "model.backbone.depth": 3, "data.size": 96}
    options["data.root"] = "."
    student, teacher = (
        MODELS.build(resolve(load_config(config_path(method), options), stages=False).model).to(
            device
        )
        for method in ("ts", "teacher")
    )
    student.load_stage(teacher)
    clips = torch.randn(3, 2, 3, 8, 96, 96, device=device)
    samples = [ActionDataSample(gt_label=torch.randint(4, (10,), device=device)) for _ in clips]
    plain, fast = in_both_precisions(student, lambda: student(clips, samples, "loss"), device)
    torch.testing.assert_close(fast[0], plain[0], rtol=0.05, atol=1e-3)
    assert torch.cosine_similarity(fast[1], plain[1], 0) > 0.98


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("causal", [True, False])
def test_an_hid_ssm_step_in_bf16_has_float32s_losses_and_gradient(device, causal):
    head = HIDSSMHead(in_channels=64, num_classes=7, width=64, causal=causal).to(device)
    place = torch.arange(600, device=device)[None] * 7 / 600
    features = torch.randn(7, 64, device=device)[place.long()]
    truth = {"label": place.long(), "progress": place.frac()}
    plain, fast = in_both_precisions(head, lambda: head.loss(head(features), truth), device)
    torch.testing.assert_close(fast[0], plain[0], rtol=0.01, atol=1e-3)
    assert torch.cosine_similarity(fast[1], plain[1], 0) > 0.995


@pytest.mark.parametrize("device", DEVICES)
def test_swin_features_in_bf16_are_float32s(device, swin_file):
    backbone = dict(type="TimmImageEncoder", model_name="swin_tiny_patch4_window7_224")
    head = dict(type="TeCNOHead", num_classes=7)
    model = PhaseRecognizer(backbone=backbone | {"pretrained": swin_file}, cls_head=head)
    model.init_weights()
    frames = torch.randint(256, (2, 1, 14, 14, 3), dtype=torch.uint8).numpy()
    frames = frames.repeat(16, 2).repeat(16, 3)
    plain, fast = (
        torch.from_numpy(FeatureExtractor(model.to(device), dtype)(frames))
        for dtype in ("float32", "bfloat16")
    )
    assert (fast - plain).norm() / plain.norm() < 0.03
