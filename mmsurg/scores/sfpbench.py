"""The scores of SFP-II to SFP-V, for each draw of videos. One without cases is NaN."""

from collections.abc import Sequence

import numpy as np

from mmsurg.scores.resampling import Draws, Scores, known_mean, ratio


def transition_scores(
    prediction: np.ndarray, target: np.ndarray, horizons: Sequence[float], draws: Draws
) -> Scores:
    """Both are minutes [clips, horizons, classes]. Each class is pooled, then the mean is taken."""
    error, limit = np.abs(prediction - target), np.array(horizons, np.float32)[:, None]
    cases = {
        "MAE": np.ones(target.shape, bool),
        "inMAE": (target > 0) & (target < limit),
        "oMAE": target >= limit,
        "eMAE": (target > 0) & (target < limit / 10),
        "pMAE": (prediction > limit / 10) & (prediction < limit * 0.9),
    }
    by_horizon = {name: known_mean(draws.mean(error, among), -1) for name, among in cases.items()}
    by_horizon["wMAE"] = known_mean([by_horizon["inMAE"], by_horizon["oMAE"]])
    scores = {name: known_mean(values, -1) for name, values in by_horizon.items()}
    for name, values in by_horizon.items():
        scores |= {f"{name}_{h:g}min": values[:, index] for index, h in enumerate(horizons)}
    return scores


def anticipation_scores(
    probabilities: np.ndarray,
    target: np.ndarray,
    horizon: np.ndarray,
    events: Sequence[str],
    draws: Draws,
) -> Scores:
    """In percent, for [clips, classes]. Classes after the `events`, such as "none", are not scored.

    A clip may have several right answers, and choosing one of them misses none of the others.
    """
    is_true, chosen = target > 0, probabilities.argmax(1)
    is_chosen = chosen[:, None] == np.arange(target.shape[1])
    is_missed = is_true & ~(is_chosen & is_true).any(1, keepdims=True)
    outcomes = np.stack([is_chosen & is_true, is_chosen & ~is_true, is_missed])[..., : len(events)]
    scores: Scores = {}
    means: dict[str, list[np.ndarray]] = {"mAP": [], "F1": [], "Acc": []}
    for seconds in np.unique(horizon):
        rows = horizon == seconds
        own = draws.only(rows)
        precisions = [
            own.average_precision(is_true[rows, index], probabilities[rows, index])
            for index in range(len(events))
        ]
        hits, false_alarms, misses = (own.total(outcome[rows]).T for outcome in outcomes)
        f1 = ratio(2 * hits, (2 * hits + false_alarms + misses) * (hits + misses > 0))
        found = (np.array(precisions), f1, ratio(hits, hits + misses))
        for name, by_class in zip(means, found, strict=True):
            means[name].append(100 * known_mean(by_class))
            scores[f"{name}_{seconds}s"] = means[name][-1]
        scores |= {f"AP/{e}/{seconds}s": 100 * ap for e, ap in zip(events, precisions, strict=True)}
    return {name: known_mean(values) for name, values in means.items()} | scores
