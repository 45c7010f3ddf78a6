import numpy as np
import pytest

from mmsurg.evaluation import label_table_probabilities, state_change_scores


def average_precision(truth, score):
    hits = truth[np.argsort(-score)]
    return 100 * (hits.cumsum() / np.arange(1, len(hits) + 1))[hits].mean()


def test_scores_equal_their_definitions():
    rng = np.random.default_rng(0)
    probabilities, targets = rng.dirichlet(np.ones(4), (60, 3)), rng.integers(0, 4, (60, 3))
    scores = state_change_scores(probabilities, targets)
    pooled, by_class, f1 = [], [], []
    for state in range(3):
        truth, score = targets == state, probabilities[..., state]
        chosen = probabilities.argmax(-1) == state
        pooled.append(average_precision(truth.ravel(), score.ravel()))
        by_class += [average_precision(truth[:, c], score[:, c]) for c in range(3)]
        f1.append(200 * (truth & chosen).sum() / (truth.sum() + chosen.sum()))
    assert [scores[f"AP_{s}"] for s in ("continuity", "discontinuity", "onset")] == pytest.approx(
        pooled
    )
    found = [scores[name] for name in ("mAP", "class_mAP", "F1")]
    assert found == pytest.approx([np.mean(pooled), np.mean(by_class), np.mean(f1)])


def test_a_state_or_class_with_no_cases_is_left_out():
    targets = np.array([[0, 3], [2, 3], [3, 3]])
    scores = state_change_scores(np.eye(4)[targets], targets)
    assert "AP_discontinuity" not in scores
    assert set(scores.values()) == {100.0}


def test_the_label_table_uses_the_current_classes_and_not_the_answer():
    # Class 1 starts only while class 0 is going on.
    train = np.array([[0, 2]] * 9 + [[3, 3]] * 9)
    table = label_table_probabilities(train, np.array([[0, 2], [1, 3], [3, 3], [3, 1]]))
    assert np.array_equal(table[0], table[1])
    assert table[0, 1, 2] == pytest.approx(9.5 / 10) and table[2, 1, 2] == pytest.approx(0.5 / 10)
    assert table[3, 1].tolist() == [0.5, 0.5, 0, 0]
