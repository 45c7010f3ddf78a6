"""A baseline that sees no picture but is told the true current classes."""

from collections import defaultdict

import numpy as np

from mmsurg.tasks import STATES


def label_table_probabilities(train_targets: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[clips, classes, 4]: how often each state followed the same set of classes in training.

    Of `targets` it uses only which classes are present now. A rare set leans on each class's own
    rates.
    """
    states = np.eye(len(STATES))[train_targets]
    train_present, present = _is_present(train_targets), _is_present(targets)
    counts: defaultdict[bytes, np.ndarray] = defaultdict(lambda: np.zeros(states.shape[1:]))
    for current, state in zip(train_present, states, strict=True):
        counts[current.tobytes()] += state

    possible = _is_present(np.arange(len(STATES))) == present[..., None]
    own_rates = (states.sum(0) + 1e-3) * possible
    own_rates /= own_rates.sum(-1, keepdims=True)
    table = np.stack([counts[current.tobytes()] for current in present]) + own_rates
    return table / table.sum(-1, keepdims=True)


def _is_present(states: np.ndarray) -> np.ndarray:
    return np.isin(states, [STATES.index("continuity"), STATES.index("discontinuity")])
