import copy
from pathlib import Path

import numpy as np
import pytest
import torch

from mmsurg import Predictor
from mmsurg.apis import Benchmark, evaluate, load_config, run_benchmark, train
from mmsurg.engine import open_dataset
from mmsurg.evaluation import Results
from mmsurg.phantom import write_phantom
from mmsurg.sources import read_dataset
from tests.engine.test_sfpbench_runs import options_for
from tests.helpers import REPO, phase_options

CONFIGS = [file for file in sorted(REPO.glob("configs/forecast/*.py")) if "state" not in file.stem]


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_shipped_config_trains_and_tests(path):
    write_phantom(path.stem, "root", videos=3, seconds=30, height=16, mp4=False)
    cfg = load_config(path, phase_options("root"))
    scores = evaluate(cfg, checkpoint := train(cfg))
    # A clip of 4 or 8 s starts every 20 s, and answers for its last second.
    errors, dataset = [], open_dataset(cfg, "test")
    for video_id, surgery in dataset.surgeries.items():
        predicted = Predictor.from_checkpoint(checkpoint).predict(dataset.inputs_of(video_id))
        end = np.flatnonzero(surgery.labels["phase"] >= 0)[-1] + 1
        seconds = np.arange(7 if path.stem == "multibypass140" else 3, min(end, len(predicted)), 20)
        errors += list(abs(predicted.remaining[seconds] - (end - seconds) / 60))
    assert scores["forecast/rsd/MAE"] == pytest.approx(np.mean(errors), rel=0.01)
    assert ("forecast/step_accuracy" in scores) == (
        path.stem in ("grasp", "multibypass140", "custom")
    )


def test_the_interval_covers_80_percent_of_the_validation_seconds(models):
    model = models("forecaster")
    predictor, inside = Predictor.from_checkpoint(model.checkpoint), []
    for surgery in open_dataset(model.cfg, "val").surgeries.values():
        answers, true = predictor.predict(surgery.video), np.arange(surgery.seconds, 0, -1) / 60
        assert (answers.remaining_low < answers.remaining).all() and not answers.notes
        inside += list((answers.remaining_low <= true) & (true <= answers.remaining_high))
    assert np.mean(inside) == pytest.approx(0.8, abs=0.015)


def test_the_forecast_depends_on_the_clock_and_not_on_later_frames(models):
    head = Predictor.from_checkpoint(models("forecaster").checkpoint).model.cls_head
    features, seconds = torch.randn(1, 90, head.in_channels), torch.arange(90)[None]
    first = head.predict(head(features, seconds))
    features[:, 50:] += 1
    changed, later = (head.predict(head(features, seconds + shift)) for shift in (0, 3600))
    assert all(torch.equal(first[name][:, :50], changed[name][:, :50]) for name in first)
    assert not torch.equal(later["remaining"], changed["remaining"])


def test_a_samples_targets_are_the_labels_own(models):
    dataset = open_dataset(models("forecaster").cfg, "train")
    tracks = next(iter(dataset.surgeries.values())).labels
    truth = dataset.task.targets(tracks, np.arange(len(tracks["step"])))
    np.testing.assert_allclose(
        60 * truth["remaining"], range(len(tracks["step"]), 0, -1), rtol=1e-5
    )
    last = tracks["step"][-1]
    assert 60 * truth["step_waits"][0, last] == pytest.approx(np.argmax(tracks["step"] == last))
    assert (truth["step"] == tracks["step"]).all()


def test_sfpbench_scores_it_on_the_clip_models_own_clips(models):
    model = models("forecaster")
    options = {f"methods.forecaster.{k}": v for k, v in phase_options(model.cfg.data.root).items()}
    options = options_for("videomae_random") | options
    del options["methods.forecaster.data.split"]
    tasks = ["rsd_multibypass140_bern", "step_transition_multibypass140_bern"]
    benchmark = Benchmark(
        ["forecaster", "videomae_random"],
        tasks,
        [0],
        data=Path(model.cfg.data.root).parent,
        options=options,
    )
    report = run_benchmark(benchmark, "out")
    assert not report.problems and len(list(Path("work_dirs/stages").glob("multibypass140-*"))) == 1
    for task in tasks:
        assert list(report.tables[task].rows)[-2:] == ["Forecaster", "VideoMAEv2 (random)"]
        ours, theirs = map(
            Results.read, sorted(Path("out/results").glob(f"{task}*/*/*/*/results.npz"))
        )
        assert (ours.time == theirs.time).all() and (ours.target == theirs.target).all()

    (file,) = Path("work_dirs/stages").glob("multibypass140-*/best.pth")
    surgery = read_dataset("multibypass140", model.cfg.data.root)[ours.video[0]]
    waits = Predictor.from_checkpoint(file).predict(surgery.video).minutes_until_step
    np.testing.assert_allclose(ours.prediction, waits[ours.time - 1], atol=1e-4)


def test_with_features_of_your_own_it_predicts_and_streams_on_them(models):
    cfg, rng = copy.deepcopy(models("forecaster").cfg), np.random.default_rng(0)
    Path("own").mkdir()
    for video_id, surgery in read_dataset("multibypass140", cfg.data.root).items():
        np.save(f"own/{video_id}.npy", rng.normal(size=(surgery.seconds, 5)))
    cfg.merge_from_dict({"data.features": "own", "work_dir": "run"})
    cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
    predictor = Predictor.from_checkpoint(train(cfg))
    prediction, stream = predictor.predict("own/BBP02.npy"), predictor.stream()
    streamed = [stream.push(row).remaining for row in np.load("own/BBP02.npy")]
    np.testing.assert_allclose(streamed, prediction.remaining, rtol=1e-5)
    assert "not calibrated" in prediction.notes[0]
