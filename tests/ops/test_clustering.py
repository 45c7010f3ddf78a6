import numpy as np
import ot
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmsurg.ops import centroid_adjacency, cluster_tokens, region_masks, sinkhorn


def pot_plan(cost, rows, columns, strength, rounds):
    # POT scales columns first, so it is given the transposed problem.
    arrays = (columns.numpy(), rows.numpy(), cost.T.numpy())
    plan = ot.sinkhorn(*arrays, 1 / strength, numItermax=rounds, stopThr=0, warn=False)
    return torch.from_numpy(plan.T)


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(1, 30), st.integers(1, 9)),
    strength=st.sampled_from([1.0, 5.0, 20.0]),
    rounds=st.sampled_from([1, 3, 50]),
)
def test_sinkhorn_equals_pot(seed, shape, strength, rounds):
    torch.manual_seed(seed)
    cost = torch.rand(2, *shape, dtype=torch.float64)
    rows, columns = (torch.randn(2, length, dtype=torch.float64).softmax(-1) for length in shape)
    expected = [pot_plan(*one, strength, rounds) for one in zip(cost, rows, columns, strict=True)]
    plan = sinkhorn(cost, rows, columns, strength=strength, rounds=rounds)
    torch.testing.assert_close(plan, torch.stack(expected))


@given(count=st.integers(1, 60), height=st.integers(1, 16), width=st.integers(1, 16))
def test_regions_cover_the_grid_and_none_is_empty(count, height, width):
    masks = region_masks(count, height, width)
    assert masks.any(1).all() and masks.any(0).all()


@pytest.mark.parametrize("count", [5, 15, 25, 35, 45, 55])
def test_the_papers_cluster_counts_split_the_grid_without_overlap(count):
    masks = region_masks(count, 14, 14)
    assert (masks.sum(0) == 1).all()
    assert masks.sum(1).max() <= 4 * masks.sum(1).min()


def test_clustering_equals_the_method_written_out():
    torch.manual_seed(0)
    tokens = torch.randn(3, 2, 4, 4, 8, dtype=torch.float64) * torch.rand(3, 1, 1, 1, 1)
    saliency = torch.randn(3, 32, dtype=torch.float64).softmax(-1).view(3, 2, 4, 4)
    centroids, _ = cluster_tokens(tokens, saliency, 4)
    for clip, mass, result in zip(tokens, saliency, centroids, strict=True):
        quarters = [np.s_[:, y : y + 2, x : x + 2] for y in (0, 2) for x in (0, 2)]
        seeds = torch.stack([clip[q].reshape(-1, 8)[mass[q].argmax()] for q in quarters])
        cost = -clip.reshape(-1, 8) @ F.normalize(seeds).T
        cost = (cost - cost.min()) / (cost.max() - cost.min())
        plan = pot_plan(cost, mass.flatten(), torch.full((4,), 0.25).double(), 1, 3)
        torch.testing.assert_close(result, (plan / plan.sum(0)).T @ clip.reshape(-1, 8))


def test_clustering_stays_in_float32_and_survives_a_blank_clip():
    tokens, saliency = torch.ones(1, 1, 2, 2, 4).bfloat16(), torch.tensor([[[[1.0, 0], [0, 0]]]])
    with torch.autocast("cpu", torch.bfloat16):
        centroids, _ = cluster_tokens(tokens, saliency, 3)
    torch.testing.assert_close(centroids, torch.ones(1, 3, 4))


def test_adjacency_equals_equations_4_to_6():
    torch.manual_seed(0)
    nodes = torch.randn(2, 1, 16) + 0.15 * torch.randn(2, 25, 16)
    unit = F.normalize(nodes.double(), dim=-1)
    weight = (-(unit[:, :, None] - unit[:, None]).norm(dim=-1) / 0.05).exp()
    expected = weight / weight.sum(-1, keepdim=True) > 0.02
    assert 50 < expected.sum() < 1250
    assert torch.equal(centroid_adjacency(nodes, temperature=0.05, threshold=0.02), expected)
    assert centroid_adjacency(nodes, temperature=9, threshold=0.5).sum() == 50
