"""Runs of one label, and how far through its run each second is."""

import numpy as np


def runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first index of each run of equal labels, and the index after its last."""
    changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    edges = np.r_[0, changes, len(labels)] if len(labels) else np.zeros(1, int)
    return edges[:-1], edges[1:]


def phase_progress(labels: np.ndarray) -> np.ndarray:
    """float32 [seconds]: 0 at a run's first second, 1 at its last, and -1 where unlabelled.

    A hole with the same phase on both sides does not end the run.
    """
    seconds = np.flatnonzero(labels >= 0)
    starts, ends = runs(labels[seconds])
    first, last = (np.repeat(seconds[edge], ends - starts) for edge in (starts, ends - 1))
    progress = np.full(len(labels), -1, np.float32)
    progress[seconds] = (seconds - first) / np.maximum(last - first, 1)
    return progress
