import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmengine.structures import BaseDataElement

from mmsurg import UserError
from mmsurg.models.hid_ssm.inspection import inspect_head
from mmsurg.tasks import phase_progress
from tests.helpers import TINY_HEAD, TINY_SWIN

SWIN = "swin_tiny_patch4_window7_224.ms_in1k"
HEADS = {
    "causal": dict(type="HIDSSMHead", dropout=0.1, **TINY_HEAD),
    "contextual": dict(type="HIDSSMHead", causal=False, **TINY_HEAD),
    "mamba2": dict(type="HIDSSMHead", local_layers=0, alpha=1, exact_hold=False, **TINY_HEAD),
    "tecno": dict(type="TeCNOHead", width=8, layers=4),
}
BACKBONES = {
    "swin": dict(type="TimmImageEncoder", model_name=SWIN, **TINY_SWIN),
    "resnet": dict(type="TimmImageEncoder", model_name="test_resnet"),
}


def build(head, backbone=None):
    cls_head = dict(HEADS[head], num_classes=4, in_channels=6)
    settings = dict(cls_head=cls_head, backbone=BACKBONES.get(backbone), size=32)
    return MODELS.build(dict(settings, type="PhaseRecognizer"))


def sample(labels):
    labelled = ActionDataSample()
    progress = torch.tensor(phase_progress(np.array(labels)))
    labelled.truth = BaseDataElement(label=torch.tensor(labels), progress=progress)
    return labelled


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("head", "backbone"), [*((head, "swin") for head in HEADS), ("causal", "resnet")]
)
def test_later_frames_change_nothing_earlier_unless_contextual(head, backbone, training):
    model = build(head, backbone).train(training)
    frames = torch.randint(256, (100, 32, 32, 3), dtype=torch.uint8)

    def outputs(frames):
        torch.manual_seed(1)
        return model.cls_head(model.encode(frames)[None])

    before = outputs(frames)
    for cut in (1, 37, 64):
        after = outputs(torch.cat([frames[:cut], 255 - frames[cut:] // 2]))
        is_same = all(torch.equal(before[key][:, :cut], after[key][:, :cut]) for key in before)
        assert is_same == (head != "contextual")
        assert not torch.equal(before["logits"][:, cut:], after["logits"][:, cut:])


@pytest.mark.parametrize("head", HEADS)
def test_a_video_scores_the_same_alone_and_beside_a_longer_one(head):
    model, short, long = build(head).eval(), torch.randn(30, 6), torch.randn(90, 6)
    alone, beside = model([short], mode="predict"), model([long, short], mode="predict")
    assert torch.equal(alone[0].pred_score, beside[1].pred_score)
    assert beside[0].pred_score.shape == (90, 4)


def test_the_loss_is_equation_11_over_the_labelled_seconds():
    model, videos = build("causal").eval(), [torch.randn(6, 6), torch.randn(3, 6)]
    losses = model(videos, [sample([0, 0, -1, 0, 2, 2]), sample([-1, 1, -1])], mode="loss")
    first, second = (model.cls_head(video[None]) for video in videos)
    kept = {key: torch.cat([first[key][0, [0, 1, 3, 4, 5]], second[key][0, [1]]]) for key in first}
    labels, progress = torch.tensor([0, 0, 0, 2, 2, 1]), torch.tensor([0, 1 / 3, 1, 0, 1, 0])
    expected = {
        "loss_cls": 0.7 * F.cross_entropy(kept["logits"], labels),
        "loss_progress": 0.3 * F.mse_loss(kept["progress"], progress),
        "loss_proposal": F.cross_entropy(kept["proposals"], labels),
    }
    torch.testing.assert_close(losses, expected)


@pytest.mark.parametrize("head", HEADS)
def test_every_weight_learns_and_holes_teach_nothing(head):
    model, frames = build(head, "swin"), torch.randint(256, (8, 32, 32, 3), dtype=torch.uint8)
    assert sum(model([frames], [sample([-1] * 8)], mode="loss").values()) == 0
    with torch.autocast("cpu"):
        losses = model([frames], [sample([0, 1, 1, 2] * 2)], mode="loss")
    sum(losses.values()).backward()
    assert all(loss.dtype == torch.float32 for loss in losses.values())
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize("head", ["causal", "contextual"])
def test_local_layers_work_on_the_runs_of_the_proposals(head):
    head, features, seen = build(head).eval().cls_head, torch.randn(1, 60, 6), []
    block = copy.deepcopy(head.local_blocks[0])
    head.local_blocks[0].register_forward_hook(lambda _, given, y: seen.extend([given[0], y]))
    lengths = head(features)["proposals"][0].argmax(-1).unique_consecutive(return_counts=True)[1]
    assert 1 < len(lengths) < 60
    apart = [block(part) for part in seen[0].split(lengths.tolist(), 1)]
    torch.testing.assert_close(seen[1], torch.cat(apart, 1))


def test_an_inspection_scales_each_row_and_looks_only_back(monkeypatch):
    head, features = build("causal").eval().cls_head, torch.randn(50, 6)
    inner = inspect_head(head, features, [20])
    row = inner.rows[20]
    np.testing.assert_allclose(inner.matrix[20], row / row.max(), atol=1e-6)
    assert (inner.matrix.max(1) == 1).all() and not np.triu(inner.matrix, 1).any()
    assert list(inner.timescales) == ["LA-SSM 1", *(f"GR-SSM {n}" for n in range(1, 5))]
    assert abs(inner.timescales["LA-SSM 1"].mean()) < 1e-3 < inner.timescales["GR-SSM 1"].min()
    monkeypatch.setattr("mmsurg.models.hid_ssm.inspection.MOST_CELLS", 10)
    np.testing.assert_allclose(
        inspect_head(head, features).matrix[-1], inner.matrix[-1].reshape(10, 5).max(1), atol=1e-6
    )


def test_the_encoder_starts_from_timms_weights_by_name_or_file(swin_file):
    import timm

    expected = timm.create_model(SWIN, pretrained=True, num_classes=0).state_dict()
    for source in (True, str(swin_file)):
        encoder = MODELS.build(dict(type="TimmImageEncoder", model_name=SWIN, pretrained=source))
        encoder.init_weights()
        torch.testing.assert_close(encoder.model.state_dict(), expected, rtol=0, atol=0)


def test_foreign_weights_and_addresses_are_refused():
    torch.save({"other": torch.ones(1)}, "other.pth")
    with pytest.raises(UserError, match=r"other\.pth"):
        MODELS.build(dict(BACKBONES["swin"], size=32, pretrained="other.pth")).init_weights()
    with pytest.raises(UserError, match="timm has no model"):
        MODELS.build(dict(type="TimmImageEncoder", model_name="hf-hub:someone/model"))
