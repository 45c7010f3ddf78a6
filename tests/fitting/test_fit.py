"""`mmsurg fit`, on generated features and on a phantom."""

import json
import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mmsurg import Predictor, UserError
from mmsurg.apis import evaluate, fit, load_config, train
from mmsurg.checkpoints import read_record
from mmsurg.cli import main
from mmsurg.datasets import SurgicalSequenceDataset
from mmsurg.fitting import summary
from mmsurg.fitting.candidates import FROZEN, PROBE
from mmsurg.fitting.selection import Selection
from mmsurg.fitting.videos import LabelledVideos
from mmsurg.fitting.workers import run_kept, worker_count
from mmsurg.models.decoding.tuning import HeldOut, first_good
from mmsurg.models.feature_extractor import FeatureExtractor
from mmsurg.phantom import write_phantom
from mmsurg.scores.segments import runs
from mmsurg.sources import read_dataset
from mmsurg.stages.training import Trainer
from tests.helpers import assert_same_weights, needs_cuda
from tests.models.test_decoder import learned, noisy, operation

CLASSES = ["Access", "<script>alert(1)</script>", "Clipping", "Closure"]
PATIENTS = {"a": 1, "b": 1, "c": 2, "d": 3}
QUICK = {"train_cfg.max_epochs": 1}
TINY = QUICK | {
    "data.size": 32,
    "model.backbone.model_name": "test_vit",
    "model.backbone.pretrained": None,
    "model.backbone.patch_size": 8,
    "model.backbone.depth": 1,
}


def features_for(labels, random):
    return (1.5 * np.eye(4, 6)[labels] + random.normal(size=(len(labels), 6))).astype(np.float32)


def write_dataset(root, patients=PATIENTS):
    random, rows = np.random.default_rng(0), ["video,patient,start,end,phase"]
    (root / "features").mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(CLASSES))
    for video, patient in patients.items():
        features = features_for(labels := operation(random), random)
        features[5:8] = np.nan
        np.save(root / "features" / f"{video}.npy", features)
        spans = zip(*runs(labels), strict=True)
        rows += [
            f"{video},p{patient},{a + 2 * (a == 0)},{b},{CLASSES[labels[a]]}" for a, b in spans
        ]
    (root / "labels.csv").write_text("\n".join(rows))
    return root


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    root = write_dataset(tmp_path_factory.mktemp("fit") / "data")
    runs_here, train = [], Trainer.train
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "get_num_threads", lambda: 2)
        patch.setattr(Trainer, "train", lambda *given: runs_here.append(1) or train(*given))
        result = fit(
            root, root.parent / "out", causal=True, features=root / "features", options=QUICK
        )
        # Where there are workers, they train all but the last run.
        assert len(runs_here) == (1 if worker_count(3) > 1 else 7)
    return result


@pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="forks on a CPU")
def test_workers_do_the_jobs_and_an_error_is_raised_here(monkeypatch):
    def job(name):
        if name == "bad":
            raise UserError("It is bad.")
        if not Path(name).exists():
            Path(name).write_text(str(os.getpid()))
        return int(Path(name).read_text())

    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    a, b, c = run_kept([partial(job, name) for name in "abc"])
    assert a == c and len({a, b, os.getpid()}) == 3
    with pytest.raises(UserError, match="It is bad"):
        run_kept([partial(job, name) for name in ("d", "bad")])


def test_the_model_does_on_new_videos_what_the_report_says(fitted):
    random, predictor = np.random.default_rng(1), Predictor.from_checkpoint(fitted.checkpoint)
    labels = operation(random)
    np.save("new.npy", features := features_for(labels, random))
    prediction, stream = predictor.predict("new.npy"), predictor.stream()
    accuracy = 100 * (prediction.labels()["phase"][0] == labels).mean()
    assert accuracy > 90 and accuracy == pytest.approx(
        fitted.summary["held_out"]["accuracy"], abs=5
    )
    assert fitted.summary["candidates"]["probe"]["undecoded"]["accuracy"] < 80
    streamed = [stream.push(row).probabilities for row in features]
    np.testing.assert_allclose(streamed, prediction.probabilities, atol=1e-4)
    assert not prediction.notes and len(predictor.record["trained_on"]) == len(PATIENTS)


def test_the_saved_predictions_score_as_the_report_says(fitted, capsys):
    folder = fitted.checkpoint.parent
    assert (
        main(
            [
                "score",
                str(folder.parent / "data"),
                str(folder / "predictions"),
                "--json",
                "--dataset",
                "custom",
            ]
        )
        == 0
    )
    strict = json.loads(capsys.readouterr().out)["strict"]
    assert strict["accuracy"]["mean"] == pytest.approx(fitted.summary["held_out"]["accuracy"])
    assert sorted(map(sorted, fitted.summary["folds"])) == [["a", "b"], ["c"], ["d"]]
    assert json.loads((folder / "fit.json").read_text()) == json.loads(json.dumps(fitted.summary))
    page = fitted.report.read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "Would more labelled" in page


def test_the_saved_config_rebuilds_the_model(fitted):
    cfg = load_config(fitted.checkpoint.with_name("config.py"), {"work_dir": "again"})
    assert_same_weights(train(cfg, quiet=True), fitted.checkpoint)


def test_the_saved_config_tests_the_model_on_new_videos(fitted):
    root = write_dataset(Path("new"), {"x": 1, "y": 2})
    place = {"root": "new", "features": "new/features", "split.test": ["y"]}
    options = {f"test_dataloader.dataset.{key}": value for key, value in place.items()}
    cfg = load_config(fitted.checkpoint.with_name("config.py"), options | {"work_dir": "tested"})
    ((decoded, _),) = (
        Predictor.from_checkpoint(fitted.checkpoint)
        .predict(root / "features/y.npy")
        .labels()
        .values()
    )
    truth = read_dataset("custom", root)["y"].track("phase")
    expected = 100 * (decoded == truth)[(decoded >= 0) & (truth >= 0)].mean()
    assert evaluate(cfg, fitted.checkpoint, quiet=True)["phase/accuracy"] == pytest.approx(expected)


def test_a_second_fit_trains_nothing_and_keeps_a_changed_file(fitted, monkeypatch, capsys):
    root = Path(shutil.copytree(fitted.checkpoint.parents[1], "moved"))
    monkeypatch.setattr(Trainer, "train", None)
    words = ["fit", str(root / "data"), "--out", str(root / "out"), "--causal", "--json"]
    words += ["--features", str(root / "data/features"), "--cfg-options", "train_cfg.max_epochs=1"]
    assert main(words) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(json.dumps(fitted.summary))
    (root / "out/report.html").write_text("mine")
    assert main(words) == 1 and "would overwrite" in capsys.readouterr().err


def test_a_new_video_is_the_only_one_extracted_and_the_earlier_model_is_kept(monkeypatch, capsys):
    write_phantom("custom", "all", videos=3, seconds=30, height=18)
    shutil.copytree("all/videos", "data/videos")
    shutil.copy("all/classes.txt", "data")
    Path("data/labels").mkdir()
    *first, last = sorted(Path("all/labels").glob("*.csv"))
    counts, encode = [], FeatureExtractor.__call__
    monkeypatch.setattr("mmsurg.fitting.estimate._time_frame", lambda *_: 1)
    monkeypatch.setattr(
        FeatureExtractor, "__call__", lambda self, x: counts.append(len(x)) or encode(self, x)
    )
    models, extracted = [], []
    for added in (first, [last]):
        for file in added:
            shutil.copy(file, "data/labels")
        models.append(fit("data", "out", options=TINY).checkpoint.read_bytes())
        extracted.append(sum(counts))
    predictor = Predictor.from_checkpoint("out/model.pth")
    seconds = len(predictor.predict(next(Path("data/videos").glob(f"{last.stem}*"))))
    assert extracted[1] - extracted[0] == seconds and predictor.shrink.crop_borders
    assert f"to extract {seconds} features" in capsys.readouterr().err
    assert [file.read_bytes() for file in Path("out").glob("earlier_*/model.pth")] == models[:1]
    with pytest.raises(UserError, match="cannot stream"):
        predictor.stream()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_with_a_gpu_and_enough_patients_each_fold_fine_tunes_its_own_encoder(device, monkeypatch):
    write_phantom("custom", "data", videos=3, seconds=20, height=18)
    first, *others = (file.stem for file in Path("data/videos").iterdir())
    Path("data/patients.csv").write_text(
        "\n".join(["video,patient", f"{first},a", *(f"{v},b" for v in others)])
    )
    Path("data/split.json").unlink()
    monkeypatch.setattr("mmsurg.fitting.run.PATIENTS_FOR_FINE_TUNING", 2)
    monkeypatch.setattr("mmsurg.fitting.run.get_device", lambda: "cuda")
    options = TINY | {"stages.encoder.options.train_cfg.max_epochs": 1}
    assert "fine_tuned" in fit("data", "out", options=options).summary["candidates"]
    seen = [{*read_record(f)["trained_on"]} for f in Path("out").rglob("finetune*/epoch_1.pth")]
    one, two, *_ = sorted(seen, key=len)
    assert len(two) == 2 * len(one) and one.isdisjoint(two)


@pytest.mark.parametrize(
    ("patients", "arguments", "message"),
    [
        ({"a": 1, "b": 1}, {}, "labels for at least two"),
        (PATIENTS, {"features": None}, "give their folder with --features"),
        (PATIENTS, {"encoder": "dino"}, "takes the place of an encoder"),
        (PATIENTS, {"track": "step"}, "no track 'step'"),
        (PATIENTS, {"out": "data/fit"}, "a part of the dataset"),
    ],
)
def test_what_cannot_be_fitted_is_refused_before_anything_is_written(patients, arguments, message):
    write_dataset(Path("data"), patients)
    with pytest.raises(UserError, match=message):
        fit("data", **{"out": "out", "features": "data/features"} | arguments)
    assert not Path("out").exists()


def test_a_folds_own_labels_choose_nothing_for_it():
    random, decoder, folds = np.random.default_rng(0), learned(True), [["a", "b"], ["c"], ["d"]]
    truths = {video: operation(random) for video in "abcd"}
    answers = {
        candidate: {v: HeldOut(decoder, noisy(t, random, 0.5), t) for v, t in truths.items()}
        for candidate in FROZEN[:2]
    }
    # These labels make the first fold ask for the probe, undecoded.
    planted = {v: answers[PROBE][v].probabilities.argmax(1).numpy() for v in folds[0]}
    changed = {
        candidate: {v: replace(a, labels=planted.get(v, a.labels)) for v, a in own.items()}
        for candidate, own in answers.items()
    }
    before, after = (Selection(each, folds).held_out() for each in (answers, changed))
    assert all(torch.equal(before[v], after[v]) == (v in folds[0]) for v in truths)


def test_a_larger_candidate_must_win_by_more_than_luck():
    probe, network = FROZEN[:2]
    scores = np.array([70.0, 80, 60, 90])
    assert first_good({probe: scores, network: scores + np.array([12, -6, 3, -1])}) == probe
    assert first_good({probe: scores, network: scores + np.array([3, 1, 2, 2])}) == network


@given(st.lists(st.integers(0, 12), min_size=2).filter(lambda numbers: len({*numbers}) > 1))
def test_folds_and_learning_curves_never_part_a_patient(numbers):
    patients = {f"v{i}": int(n) for i, n in enumerate(np.unique(numbers, return_inverse=True)[1])}
    videos = LabelledVideos([], {}, {}, patients)
    assert sorted(v for fold in videos.folds for v in fold) == sorted(patients)
    for fold in videos.folds:
        assert {*videos.beside(fold)} == {*patients} - {*fold}
        for count in (*videos.curve_patients, videos.fold_patients):
            trained = {patients[v] for v in videos.beside(fold, count)}
            assert len(trained) == count and trained.isdisjoint(patients[v] for v in fold)


def test_the_figures_of_a_known_case():
    truth, right = np.repeat([0, 1], 5), {"a": 9, "b": 6, "c": 7}
    videos = LabelledVideos("xy", {}, dict.fromkeys(right, truth), {"a": 0, "b": 1, "c": 2})
    answers = {v: torch.eye(2)[np.r_[truth[:n], [0] * (10 - n)]] for v, n in right.items()}
    low, high = stats.ttest_1samp([90, 60, 70], 0).confidence_interval()
    assert summary.scores_of(videos, answers)["interval"] == pytest.approx([low, min(high, 100)])
    errors = summary.phase_errors(videos, answers)
    assert errors["confusion"] == [[15, 0], [8, 7]]
    assert [row["mean_error"] for row in errors["durations"]] == pytest.approx([8 / 3, -8 / 3])
    curve = {"gain": 10, "points": [{"patients": 2}, {"patients": 4}]}
    expected = summary.expected_accuracy({"accuracy": 60, "interval": [50, 70]}, curve, 8)
    assert expected == {"accuracy": 70, "interval": [50, 80]}
    perfect = dict.fromkeys(right, torch.eye(2)[truth])
    assert summary.learning_curve(videos, {1: answers, 2: perfect})["verdict"] == "probably"
    assert summary.learning_curve(videos, {1: perfect, 2: perfect})["verdict"] == "little"


def test_splicing_keeps_the_order_and_each_rows_label():
    root = write_dataset(Path("data"))
    dataset = SurgicalSequenceDataset(
        name="custom",
        root=root,
        subset="train",
        split={"train": [*"abc"], "val": [], "test": ["d"]},
        features=root / "features",
        pipeline=[{"type": "SplicePhases"}],
    )
    known = {
        row.tobytes(): (video, label)
        for video in dataset.videos
        for row, label in zip(
            dataset.features_of(video).read(), dataset.targets_of(video)["label"], strict=True
        )
    }
    own, lengths, donors = dataset.targets_of("a")["label"], set(), set()
    for seed in range(20):
        sample = dataset[0, seed]
        videos, labels = zip(*(known[row.tobytes()] for row in sample["steps"]), strict=True)
        found = sample["truth"]["label"]
        assert list(labels) == found.tolist()
        assert found[runs(found)[0]].tolist() == own[runs(own)[0]].tolist()
        lengths, donors = lengths | {len(found)}, donors | {*videos}
    assert len(lengths) > 10 and donors == {*"abc"}
