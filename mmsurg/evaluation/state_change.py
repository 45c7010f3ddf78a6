"""The state-change score."""

import numpy as np

from mmsurg.tasks import STATES

# Background fills most cells, and would flatter any model.
SCORED_STATES = STATES[:3]


def state_change_scores(probabilities: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Percent scores for probabilities [clips, classes, 4] against targets [clips, classes].

    `AP_<state>` and `F1_<state>` pool all cells, and `mAP` and `F1` are their means. `class_mAP`
    and `class_F1` score each class alone, so knowing which classes are common earns nothing. A
    state with no cases is left out, of the result and of the means.
    """
    pooled = _by_state(probabilities.reshape(-1, len(STATES)), targets.ravel())
    classes = [_by_state(probabilities[:, c], targets[:, c]) for c in range(targets.shape[1])]
    class_means = [
        np.mean([scores[state] for scores in classes if state in scores], axis=0)
        for state in pooled
    ]
    result = {}
    for column, (mean_name, name) in enumerate((("mAP", "AP"), ("F1", "F1"))):
        result[mean_name] = _mean([scores[column] for scores in pooled.values()])
        result |= {f"{name}_{state}": scores[column] for state, scores in pooled.items()}
        result[f"class_{mean_name}"] = _mean([scores[column] for scores in class_means])
    return result


def _by_state(probabilities: np.ndarray, targets: np.ndarray) -> dict[str, tuple[float, float]]:
    # Imported here because it adds half a second to the start of every command.
    from sklearn.metrics import average_precision_score, f1_score

    predicted = probabilities.argmax(-1)
    return {
        state: (
            100 * float(average_precision_score(targets == index, probabilities[:, index])),
            100 * float(f1_score(targets == index, predicted == index)),
        )
        for index, state in enumerate(SCORED_STATES)
        if (targets == index).any()
    }


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else 0.0
