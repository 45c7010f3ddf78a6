import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmsurg.ops import transition_matrix


def algorithm_1(tokens, future_tokens, plan, future_plan, k):
    affinity = F.normalize(tokens) @ F.normalize(future_tokens).T
    matrix = torch.zeros(plan.shape[1], plan.shape[1], dtype=tokens.dtype)
    for i in range(len(tokens)):
        best = sorted(range(len(tokens)), key=lambda j: -affinity[i, j])[:k]
        for weight, j in zip(affinity[i, best].softmax(0), best, strict=True):
            matrix[plan[i].argmax(), future_plan[j].argmax()] += weight
    for row in matrix:
        if row.sum() > 0:
            row /= row.sum()
    return matrix


@given(seed=st.integers(0, 999), n=st.integers(1, 20), count=st.integers(1, 8), k=st.integers(1, 4))
def test_it_equals_the_papers_loops(seed, n, count, k):
    torch.manual_seed(seed)
    inputs = [*torch.randn(2, 3, n, 6).double(), *torch.rand(2, 3, n, count).double()]
    expected = torch.stack([algorithm_1(*clip, k) for clip in zip(*inputs, strict=True)])
    torch.testing.assert_close(transition_matrix(*inputs, top_k=k), expected)
