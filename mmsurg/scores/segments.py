"""Edit score and segment F1 (Lea et al. 2017), which punish a prediction that flickers."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from mmsurg.scores.class_ids import paired_ids

OVERLAPS = (10, 25, 50)


def runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first index of each run of equal labels, and the index after its last."""
    changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    edges = np.r_[0, changes, len(labels)] if len(labels) else np.zeros(1, int)
    return edges[:-1], edges[1:]


def edit_score(truth: np.ndarray, prediction: np.ndarray, background: Sequence[int] = ()) -> float:
    """How alike the two orders of segments are, in percent."""
    orders = (_segments(ids, background)[0].tolist() for ids in (truth, prediction))
    return 100 * Levenshtein.normalized_similarity(*orders)


def segment_scores(
    truth: np.ndarray, prediction: np.ndarray, background: Sequence[int] = ()
) -> dict[str, float]:
    """`edit`, and `f1@10`, `f1@25` and `f1@50` by overlap, for one video, in percent."""
    truth, prediction = paired_ids(truth, prediction, "Segments")
    true, guessed = _segments(truth, background), _segments(prediction, background)
    best = _best_overlaps(true, guessed)
    count = true.shape[1] + guessed.shape[1]
    return {"edit": edit_score(truth, prediction, background)} | {
        f"f1@{overlap}": 200 * int((best >= overlap / 100).sum()) / count if count else 100.0
        for overlap in OVERLAPS
    }


def _segments(ids: np.ndarray, background: Sequence[int]) -> np.ndarray:
    """[3, segments]: each one's class, start and end."""
    starts, ends = runs(ids)
    return np.stack([ids[starts], starts, ends])[:, ~np.isin(ids[starts], background)]


def _best_overlaps(true: np.ndarray, guessed: np.ndarray) -> np.ndarray:
    """For each true segment, the best IoU among the predicted ones that fit it best."""
    best = np.zeros(true.shape[1])
    firsts = np.searchsorted(true[2], guessed[1], side="right")
    lasts = np.searchsorted(true[1], guessed[2])
    for (label, start, end), first, last in zip(guessed.T, firsts, lasts, strict=True):
        labels, starts, ends = true[:, first:last]
        shared = (np.minimum(end, ends) - np.maximum(start, starts)) * (labels == label)
        overlaps = shared / (np.maximum(end, ends) - np.minimum(start, starts))
        if overlaps.size:
            match = first + overlaps.argmax()
            best[match] = max(best[match], overlaps.max())
    return best
