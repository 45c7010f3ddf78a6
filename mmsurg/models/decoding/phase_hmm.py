"""A hidden Markov model of the order and lengths of phases."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from mmsurg.scores.segments import runs

# Added to the count of every change of phase, so that an order that training lacks stays possible.
_UNSEEN_COUNT = 0.01
# The chance, at each step, of any phase starting from any state.
_JUMP = 1e-5
# The chance of a recording starting, or ending, in any state. It may be a part of an operation.
_ANY_START, _ANY_END = 1e-4, 1e-3
_LEAST_LIKELIHOOD = 1e-12


class PhaseHMM(nn.Module):
    """Each phase is a chain of states, so that its length is negative binomial, not geometric.

    Args:
        num_classes: The number of phases, C.
        states_per_phase: The length of each chain. More states hold a phase closer to its mean
            length.

    Shape:
        Likelihoods and posteriors are (T, ..., C). A belief is (..., C * states_per_phase).
    """

    start: Tensor
    transitions: Tensor
    end: Tensor

    def __init__(self, num_classes: int, states_per_phase: int) -> None:
        super().__init__()
        self.shape, count = (num_classes, states_per_phase), num_classes * states_per_phase
        self.register_buffer("start", torch.full([count], 1 / count))
        self.register_buffer("transitions", torch.full([count, count], 1 / count))
        self.register_buffer("end", torch.ones(count))

    def learn(self, videos: Iterable[np.ndarray]) -> None:
        """From each video's class ids [T], with -1 where it is unlabelled."""
        classes, states = self.shape
        # The last row counts the videos' first phases, and the last column their last.
        changes, steps, visits = np.zeros((classes + 1, classes + 1)), *np.zeros((2, classes))
        for labels in videos:
            places = np.flatnonzero(labels >= 0)
            starts, _ = runs(known := labels[places])
            # The decoder is in some phase in an unlabelled gap too, so that joins the one before.
            np.add.at(steps, known[starts], np.diff(np.r_[places[starts], places[-1:] + 1]))
            np.add.at(visits, known[starts], 1)
            for change in pairwise([classes, *known[starts], classes]):
                changes[change] += 1
        changes = (changes + _UNSEEN_COUNT) * (1 - np.eye(classes + 1))
        order = changes / changes.sum(1, keepdims=True)
        advance = np.where(visits > 0, states * visits / np.maximum(steps, 1), 1).clip(max=0.9)

        within = np.eye(states, k=1) - np.eye(states)
        first, last = np.eye(states)[[0, -1]]
        transitions = (
            np.eye(classes * states)
            + np.kron(np.diag(advance), within)
            + np.kron(advance[:, None] * order[:-1, :-1], np.outer(last, first))
            + np.tile(first * _JUMP / classes, classes)
        )
        end = np.kron(advance * order[:-1, -1], last)
        self.transitions.copy_(torch.from_numpy(transitions))
        self.start.copy_(torch.from_numpy(np.kron(order[-1, :-1], first) + _ANY_START / states))
        self.end.copy_(torch.from_numpy(end / end.max() + _ANY_END))

    def step(self, belief: Tensor, likelihood: Tensor) -> Tensor:
        """The belief after one more step. Before the first step, it is all zeros."""
        is_first = belief.sum(-1, keepdim=True) == 0
        predicted = torch.where(is_first, self.start, belief @ self.transitions)
        return _normalised(predicted * self._for_states(likelihood))

    def phases(self, belief: Tensor) -> Tensor:
        return belief.unflatten(-1, self.shape).sum(-1)

    def posterior(self, likelihoods: Tensor, lengths: Tensor, *, causal: bool) -> Tensor:
        """The forward filter or, unless `causal`, forward-backward smoothing.

        `lengths` gives the steps of each video that are not padding, and broadcasts to (..., 1).
        """
        beliefs = self._for_states(likelihoods)
        evidence, predicted = beliefs if causal else beliefs.clone(), self.start
        for belief in beliefs:
            predicted = belief.mul_(predicted).div_(belief.sum(-1, keepdim=True)) @ self.transitions
        if causal:
            return self.phases(beliefs)
        future, last_steps = self.end, {*(lengths - 1).flatten().tolist()}
        for t in reversed(range(len(beliefs))):
            if t in last_steps:
                future = torch.where(lengths - 1 == t, self.end, future)
            beliefs[t] *= future
            future = _normalised(future * evidence[t]) @ self.transitions.T
        return _normalised(self.phases(beliefs))

    def _for_states(self, likelihood: Tensor) -> Tensor:
        return (likelihood + _LEAST_LIKELIHOOD).repeat_interleave(self.shape[1], -1)


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True)
