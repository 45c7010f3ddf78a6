from itertools import groupby

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from mmsurg import UserError
from mmsurg.evaluation import Timeline, phase_scores, segment_scores

CLASSES = list("abcdefg")
pieces = st.lists(st.tuples(st.integers(0, 6), st.integers(1, 25)), min_size=1, max_size=8)


def timeline(true_runs, predicted_runs):
    truth, prediction = (
        np.repeat(*zip(*runs, strict=True)) for runs in (true_runs, predicted_runs)
    )
    return Timeline(truth, np.resize(prediction, len(truth)))


videos = st.lists(st.builds(timeline, pieces, pieces), min_size=1, max_size=3)


def score(timelines, dataset="cholec80", classes=CLASSES):
    return phase_scores({str(i): v for i, v in enumerate(timelines)}, classes, dataset=dataset)


@pytest.mark.parametrize("rate", [1, 25])
def test_an_early_change_is_forgiven_except_by_the_matlab_script(rate):
    video = timeline([(0, 30 * rate), (1, 30 * rate)], [(0, 25 * rate), (1, 35 * rate)])
    scores = score([Timeline(video.truth, video.prediction, rate)])
    accuracies = [scores[p]["accuracy"]["mean"] for p in ("strict", "relaxed", "relaxed_legacy")]
    assert accuracies == pytest.approx([91.667, 100, 91.667], abs=1e-3)


@given(videos)
def test_strict_scores_equal_scikit_learns(timelines):
    scores = score(timelines)
    functions = {
        "precision": lambda *ids: metrics.precision_score(*ids, zero_division=np.nan),
        "recall": metrics.recall_score,
        "jaccard": metrics.jaccard_score,
        "f1": metrics.f1_score,
    }
    for name, function in functions.items():
        by_phase = [
            [function(v.truth == k, v.prediction == k) for v in timelines if k in v.truth]
            for k in range(7)
        ]
        means = [100 * np.nanmean(cells) for cells in by_phase if not np.isnan(cells).all()]
        assert scores["strict"][name] == {
            "mean": pytest.approx(np.mean(means)) if means else None,
            "std": pytest.approx(np.std(means, ddof=1)) if len(means) > 1 else None,
        }
    pooled = [np.concatenate([vars(v)[key] for v in timelines]) for key in ("truth", "prediction")]
    precision, recall, _, _ = metrics.precision_recall_fscore_support(
        *pooled, labels=np.unique(pooled[0]), average="macro", zero_division=0
    )
    assert scores["pooled"] == pytest.approx(
        {
            "micro_f1": 100 * metrics.f1_score(*pooled, average="micro"),
            "macro_f1": 200 * precision * recall / (precision + recall or 1),
        }
    )


@given(st.builds(timeline, pieces, pieces))
def test_relaxed_scores_equal_a_frame_by_frame_reading_of_the_rule(video):
    is_right, start = [], 0
    for phase, group in groupby(video.truth):
        length = len(list(group))
        for place, error in enumerate(video.prediction[start : start + length] - phase):
            is_late = place < 10 and (error == -1 or (error == -2 and phase >= 5))
            is_early = length - place <= 10 and (error == 1 or (error == 2 and phase >= 3))
            is_right.append(error == 0 or is_late or is_early)
        start += length
    is_right, relaxed = np.array(is_right), score([video])["relaxed"]
    assert relaxed["accuracy"]["mean"] == pytest.approx(100 * is_right.mean())
    for phase in np.unique(video.truth):
        true, predicted = video.truth == phase, video.prediction == phase
        for name, among in {
            "precision": predicted,
            "recall": true,
            "jaccard": true | predicted,
        }.items():
            expected = pytest.approx(100 * is_right[among].mean()) if among.any() else None
            assert relaxed["per_phase"][CLASSES[phase]][name]["mean"] == expected

    # M2CAI16 has the same rules, one id higher.
    shifted = score([Timeline(video.truth + 1, video.prediction + 1)], "m2cai16", ["t", *CLASSES])
    assert shifted["relaxed"]["jaccard"] == relaxed["jaccard"]


def test_holes_are_not_scored_and_other_datasets_have_no_relaxed_scores():
    scores = score([Timeline(np.array([0, -1, 0, 1, -1]), np.array([0, 5, 0, 1, 3]))], "heichole")
    assert scores.keys() == {"strict", "pooled", "segments"}
    assert scores["strict"]["precision"]["mean"] == scores["segments"]["edit"]["mean"] == 100


def test_segment_scores_of_a_worked_example():
    # Truth: a, b. Predicted: a (IoU 0.4), b (none), a (0.3, but that a is taken), b (10 / 12).
    video = timeline([(1, 10), (2, 10), (0, 5)], [(1, 4), (2, 1), (1, 3), (2, 12), (0, 5)])
    assert segment_scores(video.truth, video.prediction, background=[0]) == pytest.approx(
        {"edit": 50, "f1@10": 200 / 3, "f1@25": 200 / 3, "f1@50": 100 / 3}
    )


@pytest.mark.parametrize(
    "form",
    [list, torch.tensor, lambda ids: np.array(ids, float)[:, None], lambda ids: np.array([ids])],
)
def test_ids_may_be_lists_tensors_or_columns(form):
    for truth in (np.array([0, 0, 1, 1]), form([0, 0, 1, 1])):
        scores = phase_scores({"v": Timeline(truth, form([0, 1, 1, 1]))}, ["a", "b"])
        assert scores["strict"]["accuracy"]["mean"] == 75
        assert segment_scores(truth, form([0, 1, 0, 1]))["edit"] == 50


@pytest.mark.parametrize(
    ("prediction", "message"),
    [
        (np.eye(2)[[0, 1, 1]], "argmax"),
        ([0, 1], "3 moments, and the prediction 2"),
        ([0], "3 moments"),
        ([1, 2, 2], "has the id 2"),
        ([0.2, 0.9, 0.7], "whole numbers"),
        ([0, np.nan, 1], "whole numbers"),
        (["a", "b", "b"], "whole numbers"),
    ],
)
def test_other_arrays_are_refused(prediction, message):
    with pytest.raises(UserError, match=f"^v: .*{message}"):
        phase_scores({"v": Timeline([0, 1, 1], prediction)}, ["a", "b"])
