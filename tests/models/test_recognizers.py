import copy

import pytest
import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample

from mmsurg.config import resolve
from mmsurg.models import SurgFUTRStudent
from tests.helpers import needs_cuda, tiny_config

METHODS = ["baseline", "lite", "s", "teacher", "ts"]
LOSSES = list(SurgFUTRStudent.default_loss_weights)


def build(method, options=None, device="cpu"):
    torch.manual_seed(0)
    model = MODELS.build(resolve(tiny_config(".", method, options), stages=False).model)
    model.init_weights()
    model.to(device)
    if method == "ts":
        shared = {k: v for k, v in (options or {}).items() if "loss" not in k}
        model.load_stage(build("teacher", shared))
    return model


def batch(count=5, frames=4, device="cpu"):
    torch.manual_seed(1)
    samples = [ActionDataSample(gt_label=torch.randint(4, (10,)).to(device)) for _ in range(count)]
    scale = torch.rand(count, 1, 1, 1, 1, 1) + 0.5
    return (torch.randn(count, 2, 3, frames, 32, 32) * scale).to(device), samples


def total_loss(model, *data):
    return model.parse_losses(model(*data, mode="loss"))[0]


@pytest.mark.parametrize("method", METHODS)
def test_a_prediction_is_the_same_alone_in_any_batch_and_again(method):
    model, (clips, _) = build(method).eval(), batch()
    together = model(clips)
    assert torch.equal(together, model(clips))
    torch.testing.assert_close(torch.cat([model(clip[None]) for clip in clips]), together)
    torch.testing.assert_close(model(clips[[3, 0, 3]]), together[[3, 0, 3]])
    assert not torch.allclose(together[0], together[1], atol=1e-4)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_only_the_teacher_depends_on_the_future_clip(method, training):
    model, (clips, _) = build(method).train(training), batch()
    results = []
    for future in (clips[:, 1], -clips[:, 1]):
        torch.manual_seed(0)
        results.append(model(torch.stack([clips[:, 0], future], 1)))
    assert torch.equal(*results) == (method != "teacher")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_every_trained_parameter_gets_a_gradient(method, mixed, device):
    model = build(method, device=device)
    with torch.autocast(device, torch.bfloat16, enabled=mixed):
        losses = model(*batch(device=device), mode="loss")
    assert {loss.dtype for loss in losses.values()} == {torch.float32}
    model.parse_losses(losses)[0].backward()
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            assert parameter.grad is not None and parameter.grad.isfinite().all(), name
    for part in model.children():
        if parameters := [p for p in part.parameters() if p.requires_grad]:
            assert sum(parameter.grad.abs().sum() for parameter in parameters) > 0


@needs_cuda
@pytest.mark.parametrize("method", METHODS)
def test_cuda_gives_the_cpus_prediction(method):
    model, (clips, _) = build(method).eval(), batch()
    expected = model(clips)
    torch.testing.assert_close(model.cuda()(clips.cuda()).cpu(), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", LOSSES)
def test_each_of_the_six_losses_can_be_switched_off(name):
    full = build("ts").eval()(*batch(), mode="loss")
    ablated = build("ts", {f"model.loss_weights.{name}": 0}).eval()(*batch(), mode="loss")
    assert [key for key in full if "loss" in key] == [f"loss_{term}" for term in LOSSES]
    assert [key for key in full if full[key] != ablated[key]] == [f"loss_{name}"]
    assert ablated[f"loss_{name}"] == 0 < full[f"loss_{name}"]


@pytest.mark.parametrize(("count", "frames"), [(5, 4), (15, 8), (35, 16), (55, 20)])
@pytest.mark.parametrize("method", ["ts", "lite"])
def test_the_ablations_of_k_and_frames(method, count, frames):
    clusters = {"model.neck.num_clusters": count} if method == "ts" else {}
    model = build(method, {"data.num_frames": frames} | clusters)
    assert total_loss(model, *batch(2, frames)).isfinite()


def test_the_students_losses_are_equations_11_to_14():
    """Each is worked out from the two models' parts, as a mean over its numbers."""
    student, (clips, samples) = build("ts").eval(), batch()
    teacher = student._teacher[0]
    for parameter in teacher.parameters():
        parameter.add_(torch.randn_like(parameter) / 2)
    now, later = (teacher.backbone(clips[:, index]) for index in (0, 1))
    z_now, z_later = (teacher.neck.encode(tokens).centroids for tokens in (now, later))
    of_teacher = teacher.cls_head(torch.stack([z_now, z_later], 1).movedim(-1, 1)[..., None])
    tokens = student.backbone(clips[:, 0])
    z = student.neck.encode(tokens).centroids
    z_predicted = (student.neck.forecast(z).transition @ z + z) / 2  # Eq. 10
    of_student = student.cls_head(((z + z_predicted) / 2).mT[:, :, None, :, None])

    def smooth_l1(error):
        assert error.abs().min() < 1 < error.abs().max()
        return torch.where(error.abs() < 1, error**2 / 2, error.abs() - 0.5).mean()

    def softened(logits):
        return (logits / 0.3).exp() / (logits / 0.3).exp().sum(-1, keepdim=True)

    f_predicted = student.predictor(tokens.features.mean((2, 3)))
    expected = {
        "loss_centroids": 0.5 * smooth_l1(z_later - z_predicted),
        "loss_features": 0.7 * smooth_l1(later.features.mean((2, 3)) - f_predicted),
        "loss_distill_embedding": (of_student.embedding - of_teacher.embedding).abs().mean(),
        "loss_distill_logits": (softened(of_student.logits) - softened(of_teacher.logits))
        .abs()
        .mean(),
    }
    losses = student(clips, samples, mode="loss")
    torch.testing.assert_close({name: losses[name] for name in expected}, expected)


def test_the_rows_cross_entropy_is_added_to_equation_9():
    plain, (clips, samples) = build("ts").eval(), batch()
    student = copy.deepcopy(plain)
    student.transition_entropy = 0.5
    added = [m(clips, samples, mode="loss")["loss_transition"] for m in (student, plain)]
    target = plain.teacher_targets(clips).transition
    predicted = plain.neck.forecast(plain.neck.encode(plain.backbone(clips[:, 0])).centroids)
    is_used = target.sum(-1) > 0
    expected = F.cross_entropy(predicted.transition.log()[is_used], target[is_used])
    torch.testing.assert_close(added[0] - added[1], 0.5 * expected)


def test_the_teacher_is_frozen_and_no_part_of_the_student():
    student = build("ts").train()
    total_loss(student, *batch()).backward()
    teacher = student._teacher[0]
    assert not teacher.training and all(p.grad is None for p in teacher.parameters())
    assert not set(teacher.parameters()) & set(student.parameters())


def test_the_teachers_targets_pair_each_clip_with_its_own_future():
    student, (clips, _) = build("ts"), batch()
    targets, teacher = student.teacher_targets(clips), student._teacher[0]
    future = teacher.neck.encode(teacher.backbone(clips[:, 1]))
    torch.testing.assert_close(targets.centroids, future.centroids)
    torch.testing.assert_close(targets.steps, future.tokens.features.mean((2, 3)))
    torch.testing.assert_close(
        targets.transition[2:3], student.teacher_targets(clips[2:3]).transition
    )


@pytest.mark.parametrize(("progress", "momentum"), [(0, 0.004), (0.5, 0.002), (1, 0)])
def test_lites_target_follows_the_backbone_on_a_cosine(progress, momentum):
    model = build("lite")
    online, target = (next(b.parameters()) for b in (model.backbone, model.target_backbone))
    assert torch.equal(online, target)
    start = target.clone()
    online.data += 1
    model.after_step(progress)
    torch.testing.assert_close(target, start + momentum)
    total_loss(model.train(), *batch())
    assert model.backbone.training and not model.target_backbone.training
