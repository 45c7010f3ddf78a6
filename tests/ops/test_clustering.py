import numpy as np
import ot
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from mmsurg.ops import (
    centroid_adjacency,
    cluster_tokens,
    cluster_tokens_as_published,
    nearest_adjacency,
    region_masks,
    sinkhorn,
)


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


def test_the_published_clustering_equals_the_method_written_out():
    torch.manual_seed(0)
    tokens = torch.randn(3, 2, 4, 4, 8, dtype=torch.float64) * torch.rand(3, 1, 1, 1, 1)
    saliency = torch.randn(3, 32, dtype=torch.float64).softmax(-1).view(3, 2, 4, 4)
    centroids, _ = cluster_tokens_as_published(tokens, saliency, 4)
    for clip, mass, result in zip(tokens, saliency, centroids, strict=True):
        quarters = [np.s_[:, y : y + 2, x : x + 2] for y in (0, 2) for x in (0, 2)]
        seeds = torch.stack([clip[q].reshape(-1, 8)[mass[q].argmax()] for q in quarters])
        cost = -clip.reshape(-1, 8) @ F.normalize(seeds).T
        cost = (cost - cost.min()) / (cost.max() - cost.min())
        plan = pot_plan(cost, mass.flatten(), torch.full((4,), 0.25).double(), 1, 3)
        torch.testing.assert_close(result, (plan / plan.sum(0)).T @ clip.reshape(-1, 8))


def test_clustering_equals_the_method_written_out():
    tokens = torch.randn(3, 2, 4, 4, 8, dtype=torch.float64)
    tokens += torch.tensor([0.0, 1, 50]).view(3, 1, 1, 1, 1)
    saliency = torch.randn(3, 32, dtype=torch.float64).softmax(-1).view(3, 2, 4, 4)
    centroids, _ = cluster_tokens(tokens, saliency, 4, sharpness=3)
    for clip, mass, result in zip(tokens, saliency, centroids, strict=True):
        mean = clip.mean((0, 1, 2))
        clip, quarters = (
            clip - mean,
            [np.s_[:, y : y + 2, x : x + 2] for y in (0, 2) for x in (0, 2)],
        )
        seeds = torch.stack([clip[q].reshape(-1, 8)[mass[q].argmax()] for q in quarters])
        clip = clip.reshape(-1, 8)
        cost = -F.cosine_similarity(clip[:, None], seeds, dim=-1)
        plan = pot_plan(cost / cost.std(), mass.flatten(), torch.full((4,), 0.25).double(), 3, 3)
        spread = clip.norm(dim=1).mean()
        expected = (plan / plan.sum(0)).T @ clip / spread + mean / max(mean.norm(), spread)
        torch.testing.assert_close(result, expected * 8**0.5)


@given(
    seed=st.integers(0, 999),
    scale=st.sampled_from([1e-4, 1.0, 1e4]),
    offset=st.sampled_from([0.0, 1.0, 300.0]),
)
def test_clustering_finds_planted_groups_at_any_scale_and_offset(seed, scale, offset):
    torch.manual_seed(seed)
    groups = region_masks(9, 6, 6).int().argmax(0).repeat(2)
    tokens = torch.randn(9, 64)[groups] + 0.4 * torch.randn(72, 64) + offset * torch.randn(64)
    saliency = (0.3 * torch.randn(72)).softmax(0).view(1, 2, 6, 6)
    centroids, plan = cluster_tokens(scale * tokens.view(1, 2, 6, 6, 64), saliency, 9, sharpness=6)
    assert adjusted_rand_score(groups, plan[0].argmax(-1)) > 0.8
    assert F.cosine_similarity(centroids[0, :, None], centroids[0], dim=-1).mean() < 0.7
    assert 0.5 < centroids.square().mean() < 2.5


def test_clustering_stays_in_float32_and_survives_a_blank_clip():
    tokens, saliency = torch.ones(1, 1, 2, 2, 4).bfloat16(), torch.tensor([[[[1.0, 0], [0, 0]]]])
    with torch.autocast("cpu", torch.bfloat16):
        published, _ = cluster_tokens_as_published(tokens, saliency, 3)
        centroids, _ = cluster_tokens(tokens.requires_grad_(), saliency, 3, sharpness=6)
    for found in (published, centroids):
        torch.testing.assert_close(found, torch.ones(1, 3, 4))
    centroids[0, 0, 0].backward()
    assert tokens.grad.isfinite().all()


@given(seed=st.integers(0, 999), count=st.integers(3, 30), share=st.floats(0, 0.99))
def test_nearest_adjacency_equals_scikit_learns_on_centred_nodes(seed, count, share):
    torch.manual_seed(seed)
    nodes, neighbours = torch.randn(count, 16), 1 + int(share * (count - 1))
    expected = kneighbors_graph(nodes - nodes.mean(0), neighbours, metric="cosine").toarray()
    links = nearest_adjacency(1e-3 * nodes[None] + 0.1, neighbours)[0].numpy()
    assert (links.sum(1) == neighbours + 1).all()
    # Two nodes may be so nearly as far that their slots settle it.
    assert (links != expected + np.eye(count)).sum() <= 2


def test_adjacency_equals_equations_4_to_6():
    torch.manual_seed(0)
    nodes = torch.randn(2, 1, 16) + 0.15 * torch.randn(2, 25, 16)
    unit = F.normalize(nodes.double(), dim=-1)
    weight = (-(unit[:, :, None] - unit[:, None]).norm(dim=-1) / 0.05).exp()
    expected = weight / weight.sum(-1, keepdim=True) > 0.02
    assert 50 < expected.sum() < 1250
    assert torch.equal(centroid_adjacency(nodes, temperature=0.05, threshold=0.02), expected)
    assert centroid_adjacency(nodes, temperature=9, threshold=0.5).sum() == 50
