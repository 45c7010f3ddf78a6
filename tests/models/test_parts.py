from types import SimpleNamespace

import numpy as np
import ot
import pytest
import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from sklearn.utils.class_weight import compute_class_weight

from mmsurg import UserError
from mmsurg.models import ActDynNeck, StateChangeHead, StateGraph, TransitionEMDLoss
from mmsurg.models.surgfutr.loss_weights import LossWeights
from mmsurg.models.surgfutr.transition_emd import sinkhorn_divergence, stacked_sinkhorn_divergence
from mmsurg.ops import centroid_adjacency


@pytest.fixture
def transport():
    torch.manual_seed(0)
    predicted, target = (2 * torch.randn(2, 3, 9, 9)).softmax(-1)
    return predicted, target, 5 + 0.1 * torch.randn(3, 9, 32)


def test_emd_is_close_to_the_exact_distance(transport):
    predicted, target, centroids = transport
    target[0, 4] = 0
    exact = []
    for p, q, points in zip(predicted.double(), target.double(), centroids.double(), strict=True):
        cost = torch.cdist(points, points) ** 2
        cost = (cost / (cost.sum() / (9 * 8))).numpy()
        rows = [(a / a.sum(), b / b.sum()) for a, b in zip(p, q, strict=True) if b.sum() > 0]
        exact += [ot.emd2(a.numpy(), b.numpy(), cost) for a, b in rows]
    # geomloss stops its annealing early, which reads a little low.
    assert TransitionEMDLoss()(*transport).item() == pytest.approx(np.mean(exact), rel=0.1)


def test_emd_changes_when_the_targets_rows_are_shuffled(transport):
    _, target, centroids = transport
    loss = TransitionEMDLoss()
    assert abs(loss(target, target, centroids)) < 1e-4
    assert loss(target, target.roll(1, dims=1), centroids) > 0.3


def test_emd_ignores_scale_and_batch_and_leaves_gradients_off(transport):
    predicted, target, centroids = transport
    loss = TransitionEMDLoss()
    with torch.no_grad():
        together = loss(predicted, target, centroids)
        assert not torch.is_grad_enabled()
    alone = [loss(predicted[[i]], target[[i]], 10.0**i * centroids[[i]]) for i in range(3)]
    assert together.item() == pytest.approx(np.mean(alone), rel=1e-3)
    assert loss(predicted, target, torch.ones_like(centroids)).isfinite()


def test_the_stacked_divergence_has_the_value_and_gradient_of_geomlosss_own(transport):
    predicted, target, centroids = transport
    a, b = predicted[:, 0].requires_grad_(), F.normalize(F.threshold(target[:, 0], 0.05, 0), p=1)
    results = []
    for divergence in (sinkhorn_divergence, stacked_sinkhorn_divergence):
        rows = divergence(a, b, 3 * (centroids - 5), blur=0.01, scaling=0.8, diameter=4.0)
        results.append((rows, *torch.autograd.grad(rows.sum(), a)))
    assert results[0][0].min() > 0.1
    torch.testing.assert_close(*results)


def test_the_state_graph_equals_one_call_a_clip():
    torch.manual_seed(0)
    graph = StateGraph(in_shape=(8, 2, 12, 1), head_channels=4, temperature=0.05)
    states = torch.randn(3, 2, 1, 8) + 0.2 * torch.randn(3, 2, 12, 8)
    expected, one_way = [], 0
    for nodes in graph.project(states.flatten(0, 1)):
        links = centroid_adjacency(nodes[None], temperature=0.05, threshold=0.02)[0]
        one_way += (links != links.T).sum()
        expected.append(F.elu(graph.attention.conv(nodes, links.T.nonzero().T)))
    assert one_way > 0
    result, _ = graph(states.movedim(-1, 1)[..., None])
    torch.testing.assert_close(result, torch.stack(expected).view(3, 2, -1).mean(1))


def test_the_graph_links_a_quarter_of_the_nodes_even_if_all_are_equal():
    graph = StateGraph(in_shape=(8, 1, 25, 1), head_channels=4, pooling="max")
    for states in (torch.randn(2, 8, 1, 25, 1), torch.ones(2, 8, 1, 25, 1)):
        vector, statistics = graph(states)
        assert vector.shape == (2, graph.out_channels) and statistics["graph_neighbours"] == 6
    shuffled = (states := torch.randn(2, 8, 1, 25, 1))[:, :, :, torch.randperm(25)]
    torch.testing.assert_close(graph(shuffled)[0], graph(states)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(sharpness=3, strength=1), "takes a strength"),
        (dict(neighbours=3, threshold=0.1), "no neighbours"),
        (dict(neighbours=25), "from 1 to 24"),
    ],
)
def test_no_setting_of_the_state_is_ignored(settings, message):
    with pytest.raises(UserError, match=message):
        ActDynNeck(in_channels=8, **settings)


@pytest.mark.parametrize("layers", [1, 4])
def test_actdyn_follows_equations_8_and_10(layers):
    neck = ActDynNeck(in_channels=8, num_clusters=5, num_layers=layers, alpha=3.0)
    centroids = torch.randn(2, 5, 8)
    transition, future, _ = neck.forecast(centroids)
    torch.testing.assert_close(transition.sum(-1), torch.ones(2, 5))
    torch.testing.assert_close(future, (transition + 3 * torch.eye(5)) @ centroids / 4)


@pytest.mark.parametrize("neck", [dict(type="SinkhornStateNeck"), dict(type="ActDynNeck")])
@pytest.mark.parametrize("is_vit", [True, False])
def test_necks_work_in_a_stock_recognizer_with_a_stock_head(neck, is_vit):
    vit = dict(type="SalientVideoViT", embed_dims=32, depth=1, num_heads=2)
    resnet = dict(type="ResNet3d", depth=18, base_channels=4, pretrained2d=False)
    sized = dict(in_channels=32) if neck["type"] == "ActDynNeck" else {}
    head = dict(type="I3DHead", num_classes=3, in_channels=32, average_clips="prob")
    parts = dict(backbone=vit if is_vit else resnet, neck=neck | sized, cls_head=head)
    model = MODELS.build(dict(type="Recognizer3D", **parts))
    clips, samples = torch.randn(2, 1, 3, 8, 64, 64), [ActionDataSample() for _ in range(2)]
    model(clips, [s.set_gt_label(1) for s in samples], mode="loss")["loss_cls"].backward()
    assert next(model.backbone.parameters()).grad.abs().sum() > 0
    assert model.eval()(clips, samples, mode="predict")[0].pred_score.shape == (3,)


def test_class_weights_equal_scikit_learns_and_an_absent_state_gets_none():
    head = StateChangeHead(in_shape=(4, 1, 1, 1), num_classes=2, readout=dict(type="PooledSteps"))
    targets = np.array([[0, 3], [3, 3], [1, 2], [0, 3]])
    head.before_training(SimpleNamespace(targets=targets))
    expected = compute_class_weight("balanced", classes=np.arange(4), y=targets.ravel())
    assert head.state_weights.tolist() == pytest.approx(expected)
    head.before_training(SimpleNamespace(targets=targets[:2]))
    assert head.state_weights.tolist() == pytest.approx([1, 0, 0, 1 / 3])


def test_a_learned_loss_weight_does_not_fall_to_zero():
    weights = LossWeights({"hard": 1.0}, None, learnable=True)
    optimizer = torch.optim.Adam(weights.parameters(), 0.1)
    for _ in range(300):
        optimizer.zero_grad()
        weights({"hard": torch.tensor(5.0)})["loss_hard"].backward()
        optimizer.step()
    # The minimum of 5 / v + log(1 + v) is at v = 5.854.
    assert weights.log_variance.exp().item() == pytest.approx(5.854, rel=0.01)
