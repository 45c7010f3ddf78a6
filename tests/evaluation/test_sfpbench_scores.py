import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from mmsurg import UserError
from mmsurg.apis import compare
from mmsurg.benchmark.tables import Row, published_figures, task_tables
from mmsurg.evaluation import Results, Timeline, phase_scores
from mmsurg.reporting.tables import Cell, Table
from mmsurg.scores.resampling import Draws

TASKS = {
    "rsd": {"unit": 5, "protocol": "published"},
    "transition": {"horizons": [2, 5], "protocol": "standard"},
    "anticipation": {"outputs": ["a", "b", "c", "none"], "has_none": True},
    "state_change": {"states": ["continuity", "discontinuity", "onset", "background"]},
    "phase": {"classes": list("abcdefg"), "dataset": "cholec80", "track": "phase"},
}


def results(name, target, prediction, videos=4, horizon=None, **about):
    rows = np.arange(len(target))
    ids = np.array([f"v{row * videos // len(rows):02d}" for row in rows])
    about = {"task": {"name": name, **TASKS[name]}, "left_out": {}, "with_val": [], **about}
    return Results(about, ids, rows, 0 * rows if horizon is None else horizon, target, prediction)


def random_results(name, seed, rows=60):
    rng = np.random.default_rng(seed)
    if name == "rsd":
        return results(name, 9 * rng.random(rows), 9 * rng.random(rows))
    if name == "transition":
        target, guess = np.clip(rng.normal(2, 3, (2, rows, 1, 3)), 0, [[2], [5]])
        return results(name, target, guess)
    if name == "anticipation":
        # Class c never occurs, and the rounding makes ties.
        target = np.eye(4, dtype=int)[rng.choice([0, 1, 3], rows)]
        return results(
            name, target, rng.random((rows, 4)).round(1), horizon=rng.choice([1, 3], rows)
        )
    if name == "phase":
        return results(name, *rng.integers(7, size=(2, rows // 3)).repeat(3, 1)).as_scored(
            "published"
        )
    return results(name, rng.integers(4, size=(rows, 3)), rng.random((rows, 3, 4)))


@given(st.integers(0, 999))
def test_anticipation_scores_equal_scikit_learns_over_the_classes_with_cases(seed):
    tested, expected = random_results("anticipation", seed), []
    for seconds in (1, 3):
        own = tested.rows(tested.horizon == seconds)
        truth, chosen = own.target.argmax(1), own.prediction.argmax(1)
        cases = [k for k in range(3) if k in truth]
        ap = [metrics.average_precision_score(truth == k, own.prediction[:, k]) for k in cases]
        others = (metrics.f1_score, metrics.recall_score)
        expected.append(
            [np.mean(ap), *(f(truth, chosen, labels=cases, average="macro") for f in others)]
        )
    scores = tested.plain_scores()
    assert [scores[k] for k in ("mAP", "F1", "Acc")] == pytest.approx(100 * np.mean(expected, 0))
    assert scores["F1_3s"] == pytest.approx(100 * expected[1][1]) and "AP/c/1s" not in scores


def test_either_of_two_right_answers_is_right():
    target = np.array([[1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 1]])
    scores = results("anticipation", target, np.eye(4)[[0, 1, 3, 0]]).plain_scores()
    # a: a hit, a miss and a false alarm. b: a hit and a miss.
    assert (scores["Acc"], scores["F1"]) == pytest.approx((50, 100 * (2 / 4 + 2 / 3) / 2))


@given(st.integers(0, 999))
def test_mean_absolute_errors_equal_scikit_learns(seed):
    for name in ("transition", "rsd"):
        tested = random_results(name, seed)
        error = metrics.mean_absolute_error(tested.target.ravel(), tested.prediction.ravel())
        assert tested.plain_scores()["MAE"] == pytest.approx(error)
    assert tested.plain_scores()["MAE_unit"] == pytest.approx(error / 5)


def test_transition_scores_of_a_worked_example_with_a_class_that_never_comes():
    waits = np.array([[0, 9], [0.1, 9], [1, 9], [9, 9]])[:, None]
    guesses = np.array([[0.5, 2], [0.1, 2], [1.6, 2], [1, 1.9]])[:, None].repeat(2, 1)
    scores = results("transition", np.minimum(waits, [[2], [5]]), guesses).plain_scores()
    expected = {"MAE": 2.2 / 8, "inMAE": 0.3, "oMAE": 1.025 / 2, "eMAE": 0, "pMAE": 2.1 / 3}
    expected["wMAE"] = (expected["inMAE"] + expected["oMAE"]) / 2
    assert {name: scores[f"{name}_2min"] for name in expected} == pytest.approx(expected)
    assert scores["wMAE"] == pytest.approx((scores["wMAE_2min"] + scores["wMAE_5min"]) / 2)


def test_a_tables_phase_scores_are_those_of_mmsurg_score():
    tested = random_results("phase", 0, rows=600)
    videos = {v: tested.of_videos([v]) for v in np.unique(tested.video)}
    timelines = {name: Timeline(own.target, own.prediction) for name, own in videos.items()}
    full = phase_scores(timelines, list("abcdefg"), dataset="cholec80")
    for protocol, key in (("standard", "strict"), ("published", "relaxed_legacy")):
        scores = tested.as_scored(protocol).plain_scores()
        assert all(
            scores[k] == pytest.approx(full[key][k]["mean"]) for k in ("accuracy", "jaccard")
        )


@pytest.mark.parametrize("name", TASKS)
def test_a_draw_scores_as_the_drawn_videos_put_together(name):
    tested = random_results(name, 1)
    draws = Draws.of(tested.video, resamples=5)
    drawn = tested.scores(draws)
    for index, counts in enumerate(draws.counts.astype(int)):
        copies = [np.flatnonzero(draws.video == video) for video in np.repeat(range(4), counts)]
        again = tested.rows(np.concatenate(copies))
        again.video[:] = np.repeat(list("abcd"), [len(rows) for rows in copies])
        for score, (value,) in again.scores().items():
            assert drawn[score][index] == pytest.approx(value, nan_ok=True)


def noisy_rsd(seed, shift=0.0, videos=30, model="m"):
    """Errors that differ much between videos, and a little between seeds."""
    by_video = np.random.default_rng(0).uniform(1, 9, 30)[:videos].repeat(5)
    errors = by_video + shift + np.random.default_rng([seed, 7]).normal(0, 0.05)
    return results("rsd", np.zeros(len(errors)), errors, videos, seed=seed, model=model)


def test_the_interval_is_that_of_a_mean_over_videos():
    seeds = [noisy_rsd(seed) for seed in range(3)]
    cell = task_tables("t", [Row("m", "M", seeds)], beside_paper=False)["t"].rows["M"]["MAE"]
    means, error = [r.prediction.mean() for r in seeds], seeds[0].prediction[::5].std() / 30**0.5
    assert (cell.mean, cell.std) == pytest.approx((np.mean(means), np.std(means, ddof=1)))
    assert cell.high - cell.low == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_rows_share_their_videos_and_the_table_is_repeated_without_those_seen():
    lost = noisy_rsd(0, videos=29)
    lost.about["left_out"] = {"v29": "why"}
    rows = [
        Row("surgfutr_ts", "A", [noisy_rsd(0)]),
        Row("b", "B", [lost], frozenset({"v00", "other"})),
        Row("c", "C", [noisy_rsd(0)], None),
    ]
    tables = task_tables("rsd_cholect50", rows, beside_paper=True)
    main, unseen = tables.values()
    assert list(main.rows) == ["A", "B †", "C ‡"] and list(unseen.rows) == ["A", "B", "C ‡"]
    assert [row["MAE"].mean for row in main.rows.values()] == [
        pytest.approx(lost.prediction.mean())
    ] * 3
    assert unseen.rows["A"]["MAE"].mean == pytest.approx(lost.prediction[5:].mean())
    assert main.rows["A"]["MAE_unit"].paper == 1.465 and unseen.rows["A"]["MAE_unit"].paper is None
    assert "B learned from v29" in main.markdown() and "B saw v00 without" in main.latex()
    with pytest.raises(UserError, match="No test video is common"):
        task_tables(
            "t", [rows[1], Row("d", "D", [noisy_rsd(0).of_videos(["v29"])])], beside_paper=False
        )


def test_published_figures_are_found_by_method_and_column():
    assert published_figures("step_transition_multibypass140_bern")["surgfutr_ts"]["MAE"] == 0.110
    assert published_figures("rsd_custom") == {}


def test_pairing_finds_a_difference_that_the_runs_own_intervals_hide(tmp_path):
    for seed in range(3):
        noisy_rsd(seed).save(tmp_path / f"a/{seed}/results.npz")
        noisy_rsd(seed + 3, 0.3, model="n").save(tmp_path / f"b/{seed}/results.npz")
    a, b, gap = (row["MAE"] for row in compare(["a", "b"]).rows.values())
    assert b.low < a.mean and 0 < gap.low < gap.mean < gap.high < 0.5
    assert gap.mean == pytest.approx(b.mean - a.mean)
    # The videos cancel, so only the seeds can have given it a width.
    assert gap.high - gap.low > 0.02
    assert compare(["a/0,a/1,a/2", "b"]).rows["a/0,a/1,a/2"]["MAE"] == a

    random_results("transition", 0).save(tmp_path / "c/results.npz")
    for runs, message in (("a c", "one task"), ("a .", "several models"), ("a d", "no results")):
        with pytest.raises(UserError, match=message):
            compare(runs.split())


def test_names_stay_text_in_every_format():
    table = Table("t", ["mAP"], {name: {"mAP": Cell(-1.0)} for name in ("=1+1", "<b>a|b_c&d")})
    assert list(csv.reader(io.StringIO(table.csv())))[1][:4] == ["t", "'=1+1", "mAP", "-1.0"]
    assert r"| \<b\>a\|b_c\&d | -1.00 |" in table.markdown()
    assert r"b\_c\&d & -1.00 \\" in table.latex()
