"""Fine-tuning the encoder: augmentation, stock transforms, and memory."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmaction.registry import TRANSFORMS

from mmsurg import Predictor, UserError
from mmsurg.apis import load_config, train
from mmsurg.config import open_dataset, resolve
from mmsurg.datasets import SequenceAugment
from mmsurg.models import TimmImageEncoder
from mmsurg.models.encoders import DEFAULT_ENCODER, ENCODERS
from mmsurg.ops.recompute import recomputed_in_chunks
from mmsurg.phantom import write_phantom
from mmsurg.stages.training import Trainer
from mmsurg.upstream.colour_jitter import repair_colour_jitter
from tests.helpers import REPO, TINY_HEAD, phase_config, weights

AUGMENT = "train_dataloader.augment"


def augmented(frames, seed, **options):
    np.random.seed(seed)
    return SequenceAugment(**options)({"imgs": frames})["imgs"]


@given(st.integers(0, 999))
def test_the_zoom_is_an_enlargement_and_a_crop_within_the_frame(seed):
    ramp = np.dstack([*np.meshgrid(np.arange(224), np.arange(224)), np.zeros((224, 224))])
    large = cv2.resize(ramp, (264, 264))
    found = augmented([ramp.astype(np.uint8)], seed, probability=0)[0]
    corner = np.round((found[8:40, 8:40] - large[8:40, 8:40]).mean((0, 1)) * 264 / 224)
    left, top, _ = corner.astype(int)
    assert 0 <= left <= 40 and 0 <= top <= 40
    np.testing.assert_allclose(found, large[top : top + 224, left : left + 224], atol=1.5)


def test_all_frames_share_one_draw_and_each_change_comes_half_of_the_time():
    grey = np.full((2, 32, 32, 3), 100, np.uint8)
    grey[:, :16] = 140
    views = np.array([augmented(grey, seed) for seed in range(300)]).astype(int)
    assert (views[:, 0] == views[:, 1]).all()
    tints = np.ptp(views[:, 0, -4, 16], axis=-1)
    is_tilted = (views[:, 0, :, 2] != views[:, 0, :, -3]).any((1, 2))
    assert [(tints > 0).mean(), is_tilted.mean()] == pytest.approx([0.5, 0.5], abs=0.1)
    assert 20 < tints.max() <= 2 * 15 * 1.2


def sample(cfg, loop, seed):
    return open_dataset(cfg, loop)[0, seed]["inputs"]


def test_one_option_augments_the_stages_training_alone_and_repeatably(phase_phantom):
    plain, cfg = (
        resolve(phase_config(phase_phantom, options={f"stages.encoder.options.{AUGMENT}": flag}))
        for flag in (False, True)
    )
    assert plain.to_dict() == resolve(phase_config(phase_phantom)).to_dict()
    plain, cfg = plain.stages.encoder.config, cfg.stages.encoder.config
    first, again, other = (sample(cfg, "train", seed) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert first.shape == sample(plain, "train", 1).shape
    assert all(cfg[name] == plain[name] for name in ("val_dataloader", "test_dataloader"))
    with pytest.raises(UserError, match=rf"set stages\.encoder\.options\.{AUGMENT}=True"):
        resolve(phase_config(phase_phantom, options={AUGMENT: True}))


def with_steps(root, *steps):
    pipeline = [dict(type="LoadClipFrames"), *steps, dict(type="PackSequence")]
    return phase_config(root, "encoder", {"train_dataloader.dataset.pipeline": pipeline})


BACK = dict(type="Resize", scale=(32, 32), keep_ratio=False)


@pytest.mark.parametrize(
    "steps",
    [
        [dict(type="Flip", flip_ratio=1)],
        [dict(type="ColorJitter", hue=(-0.2, -0.1))],
        [dict(type="RandomErasing", erase_prob=1.0)],
        [dict(type="RandomResizedCrop"), BACK, dict(type="SequenceAugment")],
        [dict(type="MultiScaleCrop", input_size=32, scales=(0.8,)), BACK],
        [dict(type="RandomRescale", scale_range=(40, 48)), dict(type="RandomCrop", size=32)],
        [dict(type="Flip", flip_ratio=1, lazy=True), dict(type="Fuse")],
        [dict(type="TorchVisionWrapper", op="RandomGrayscale", p=1)],
    ],
    ids=lambda steps: steps[0]["type"],
)
def test_stock_transforms_work_on_a_sequence(phase_phantom, steps):
    plain = sample(with_steps(phase_phantom), "train", 0)
    first, again = (sample(with_steps(phase_phantom, *steps), "train", 0) for _ in range(2))
    assert first.shape == plain.shape and first.dtype == torch.uint8
    assert torch.equal(first, again) and not torch.equal(first, plain)
    if steps[0]["type"] == "Flip":
        assert torch.equal(first, plain.flip(2))


def test_several_views_of_a_frame_are_refused(phase_phantom):
    with pytest.raises(UserError, match="several views"):
        sample(with_steps(phase_phantom, dict(type="TenCrop", crop_size=24)), "train", 0)


def test_the_repaired_colour_jitter_turns_hues_both_ways():
    red, third = np.float32([[[255, 0, 0]]]), 60.5 / 255
    repair_colour_jitter()
    turned = [TRANSFORMS.get("ColorJitter").adjust_hue(red, t).ravel() for t in (third, -third)]
    np.testing.assert_allclose(turned, [[0, 255, 0], [0, 0, 255]], atol=1)


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_chunks_give_the_same_gradients_and_keep_no_activations(name):
    encoder = TimmImageEncoder(model_name=name, size=32, max_min_pool=True).train()
    frames = torch.randn(7, 3, 32, 32)

    def step(chunk_frames):
        encoder.chunk_frames, kept = chunk_frames, []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
            features = encoder.double()(frames.double())
        gradients = torch.autograd.grad(features.sin().sum(), [*encoder.parameters()])
        return gradients, sum(x.numel() for x in kept)

    (whole, kept_whole), (chunked, kept_chunked) = step(None), step(3)
    torch.testing.assert_close(chunked, whole)
    assert kept_chunked <= frames.numel() < kept_whole


def test_a_chunk_is_computed_again_with_the_same_dropout():
    weight, rows = torch.ones(50, requires_grad=True), torch.ones(6, 50)
    dropped = recomputed_in_chunks(
        lambda x: torch.dropout(x * weight, 0.5, True), [weight], rows, 3
    )
    dropped.sum().backward()
    assert torch.equal(weight.grad, dropped.sum(0)) and not torch.equal(dropped[:3], dropped[3:])


def test_an_encoder_fine_tuned_without_validation_serves_as_a_frozen_one():
    write_phantom("custom", "root", videos=3, seconds=20, height=16, mp4=False)
    configs = REPO / "configs/hid_ssm"
    shipped = load_config(configs / "finetune_custom.py")
    assert shipped.model.backbone == ENCODERS[DEFAULT_ENCODER].backbone
    tiny = {
        "data": dict(root="root", size=32, crop_borders=True),
        "data.split": dict(train=["case01", "case61"], val=[], test=[]),
        "model.backbone": dict(model_name="test_vit.r160_in1k", pretrained=None, depth=1),
        "model.cls_head": TINY_HEAD,
        "train_cfg.max_epochs": 2,
        "train_dataloader.num_workers": 0,
        **dict.fromkeys(["val_dataloader", "val_cfg", "val_evaluator"]),
    }
    cfg = resolve(load_config(configs / "finetune_custom.py", tiny))
    tuned = Trainer().ensure("Encoder", cfg, "stages")
    assert tuned.name == "epoch_2.pth"

    options = tiny | {"model.backbone.pretrained": str(tuned), "train_cfg.max_epochs": 1}
    frozen = train(load_config(configs / "frozen_custom.py", options))
    first, second = (
        {k: v for k, v in weights(file).items() if "backbone" in k} for file in (tuned, frozen)
    )
    torch.testing.assert_close(second, first, rtol=0, atol=0)
    assert Predictor.from_checkpoint(frozen).shrink.crop_borders
