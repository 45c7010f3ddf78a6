"""The state-change score."""

import numpy as np

from mmsurg.scores.resampling import Draws, known_mean, ratio

STATES = ("continuity", "discontinuity", "onset", "background")
# Background fills most cells, and would flatter any model.
SCORED_STATES = STATES[:3]


def state_change_scores(probabilities: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Percent scores for probabilities [clips, classes, 4] against targets [clips, classes].

    `AP_<state>` and `F1_<state>` pool all cells, and `mAP` and `F1` are their means. `class_mAP`
    and `class_F1` score each class alone, so knowing which classes are common earns nothing. A
    state with no cases is left out, of the result and of the means.
    """
    scores = drawn_state_change_scores(probabilities, targets, Draws.of(np.zeros(len(targets))))
    return {name: float(value) for name, (value,) in scores.items() if not np.isnan(value)}


def drawn_state_change_scores(
    probabilities: np.ndarray, targets: np.ndarray, draws: Draws
) -> dict[str, np.ndarray]:
    classes = range(targets.shape[1])
    cells = draws.only(np.arange(len(targets)).repeat(len(classes)))
    pooled = _by_state(probabilities.reshape(-1, len(STATES)), targets.ravel(), cells)
    alone = known_mean([_by_state(probabilities[:, c], targets[:, c], draws) for c in classes])
    scores = {}
    for index, (mean_name, name) in enumerate((("mAP", "AP"), ("F1", "F1"))):
        scores[mean_name] = np.nan_to_num(known_mean(pooled[:, index]))
        scores |= {f"{name}_{s}": row[index] for s, row in zip(SCORED_STATES, pooled, strict=True)}
        scores[f"class_{mean_name}"] = np.nan_to_num(known_mean(alone[:, index]))
    return scores


def _by_state(probabilities: np.ndarray, targets: np.ndarray, draws: Draws) -> np.ndarray:
    """[states, AP and F1, draws]."""
    predicted, scores = probabilities.argmax(-1), []
    for state in range(len(SCORED_STATES)):
        is_true, is_chosen = targets == state, predicted == state
        hits, true, chosen = map(draws.total, (is_true & is_chosen, is_true, is_chosen))
        f1 = ratio(2 * hits, (true + chosen) * (true > 0))
        scores.append([draws.average_precision(is_true, probabilities[:, state]), f1])
    return 100 * np.array(scores)
