"""Whether a model is right as often as it says."""

import numpy as np

BINS = 15


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The expected calibration error, from 0 to 1, over equally wide bins of confidence.

    `probabilities` is [moments, classes]. Moments whose `truth` is -1 are left out.
    """
    probabilities, truth = probabilities[truth >= 0], truth[truth >= 0]
    confidence, is_right = probabilities.max(1), probabilities.argmax(1) == truth
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(truth))
