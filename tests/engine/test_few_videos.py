"""The recipe for a few videos, the choice of state, and what a failed run says."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from mmsurg import Predictor, UserError
from mmsurg.apis import copy_configs, evaluate, load_config, train
from mmsurg.benchmark.cells import Benchmark
from mmsurg.checkpoints import RunFolder
from mmsurg.config import resolve
from mmsurg.engine import Checkpoint, open_dataset
from mmsurg.evaluation import Results, state_change_scores
from mmsurg.models.surgfutr.published import has_published_state
from mmsurg.phantom import write_phantom
from tests.helpers import REPO, TINY_HEAD, custom_config, tiny_config, weights

SPARSE = {"data.clip_sampler.train_stride": None, "data.clip_sampler.train_repeats": 1}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "custom"
    write_phantom("custom", root, videos=4, seconds=60, height=36)
    return root


@pytest.mark.parametrize("method", ["baseline", "lite", "ts"])
def test_the_recipe_trains_tests_and_predicts_on_a_single_label_track(clinic, method):
    cfg = custom_config(clinic, method, {"test_evaluator.out_dir": "out", **SPARSE})
    cfg.optim_wrapper.dtype = "float32"
    scores = evaluate(cfg, checkpoint := train(cfg))
    assert "requires_grad" not in next(checkpoint.parent.glob("*/*.log")).read_text()
    tested = Results.read(Path("out/results.npz"))
    assert tested.prediction.shape[1:] == (len(tested.task.classes), 4)

    rates = np.eye(4)[open_dataset(cfg, "train").targets].mean(0)
    priors = state_change_scores(np.broadcast_to(rates, tested.prediction.shape), tested.target)
    assert scores["state_change/priors_mAP"] == pytest.approx(priors["mAP"])

    video = next(clinic.glob(f"videos/{tested.video[0]}.*"))
    predicted = Predictor.from_checkpoint(checkpoint, dtype="float32").predict(video)
    np.testing.assert_allclose(
        predicted.probabilities[tested.time - 1], tested.prediction, atol=2e-3
    )


def test_the_recipe_learns_a_multi_label_track(phantom):
    options = {"data.name": "cholect50", "data.track": "verb", "data.split": "split.json"}
    options |= {"train_cfg.max_epochs": 12, "test_dataloader.dataset.subset": "train"}
    cfg = custom_config(phantom, "s", options | {"train_cfg.val_interval": 12})
    scores = evaluate(cfg, train(cfg))
    assert scores["state_change/mAP"] > scores["state_change/priors_mAP"] + 20


def test_the_student_starts_from_its_teacher_unless_it_has_weights_of_its_own(clinic):
    still = {"optim_wrapper.optimizer.lr": 0.0, **SPARSE}
    copied = train(custom_config(clinic, "ts", still | {"work_dir": "copied"}))
    teacher = RunFolder(copied.parent).stage_paths()["teacher"]
    trained = train(custom_config(clinic, "ts", SPARSE | {"work_dir": "trained"}))
    kept = train(custom_config(clinic, "ts", still | {"load_from": str(trained)}))
    for name in ("backbone.adapter.linear.weight", "cls_head.readout.project.weight"):
        found = [weights(file)[name] for file in (copied, teacher, kept, trained)]
        assert torch.equal(*found[:2]) and torch.equal(*found[2:]) and not torch.equal(*found[1:3])


def test_only_training_gets_the_added_clips(clinic):
    dense, sparse = (custom_config(clinic, "s", options) for options in ({}, SPARSE))
    for loop in ("val", "test"):
        assert open_dataset(dense, loop).times.tolist() == open_dataset(sparse, loop).times.tolist()
    added, plain = (next(iter(open_dataset(c, "train").videos.values())) for c in (dense, sparse))
    seconds = len(plain.surgery.labels["phase"])
    assert added.times.tolist() == sorted([*range(4, seconds - 3), *4 * plain.times.tolist()])


@pytest.mark.parametrize(
    ("options", "published"),
    [
        ({}, False),
        ({"data.protocol": "published"}, True),
        ({"model.published_state": True}, True),
        ({"model.neck.strength": 1.0}, True),
        ({"data.protocol": "published", "model.published_state": False}, False),
    ],
)
def test_one_option_gives_a_model_and_its_stages_the_published_state(phantom, options, published):
    options = options | {"data.root": str(phantom)}
    cfg = resolve(load_config(REPO / "configs/sfpbench/rsd_cholect50.py", options))
    student = cfg.stages.pretraining.config
    for model in (cfg.model, student.model, student.stages.teacher.config.model):
        assert model.neck.get("strength") == (1.0 if published else None)
        assert model.cls_head.readout.get("threshold") == (0.02 if published else None)
    assert student.model.neck.get("temperature") == (0.05 if published else None)


@pytest.mark.parametrize("protocol", ["standard", "published"])
def test_the_benchmarks_protocol_chooses_the_state(phantom, protocol):
    tasks = ["state_change_cholect50", "rsd_cholect50"]
    cells, _ = Benchmark(["surgfutr_s"], tasks, [0], protocol, phantom.parent).cells()
    found = [has_published_state(resolve(cell.cfg).model) for cell in cells]
    assert found == [protocol == "published"] * 2


@pytest.mark.parametrize("published", [False, True])
def test_a_failed_run_ends_by_saying_what_went_wrong(phantom, published, capsys):
    # The norm of a single channel is constant, so this decoder cannot learn.
    options = {"model.cls_head.embed_dims": 1}
    if published:
        options |= {"model.published_state": True, "model.cls_head.readout.temperature": 1.0}
    checkpoint = train(tiny_config(phantom, "s", options), quiet=True)
    (log,) = checkpoint.parent.glob("*/*.log")
    for ending in (log.read_text().partition("Training finished")[2], capsys.readouterr().err):
        assert "does not clearly beat the class priors" in ending
        assert ("The state has collapsed" in ending) == published
        assert ("graph is nearly complete" in ending) == published
    assert has_published_state(Checkpoint.read(checkpoint).record["model"]) == published


def test_warnings_are_repeated_for_a_reused_stage_and_a_resumed_run(phantom, capsys):
    options = {"model.cls_head.embed_dims": 1}
    for more in ({}, {"resume": True}, {"work_dir": "again"}):
        train(tiny_config(phantom, "ts", options | more), quiet=True)
        *_, of_stage, own = capsys.readouterr().err.splitlines()
        assert "Stage teacher: The model does not clearly beat" in of_stage
        assert "Stage" not in own and "does not clearly beat" in own


def test_a_student_and_its_teacher_have_one_kind_of_state(phantom):
    published = train(tiny_config(phantom, "ts", {"model.published_state": True}))
    teacher = RunFolder(published.parent).stage_paths()["teacher"]
    cfg = resolve(tiny_config(phantom, "ts", {"load_from": str(published)}))
    assert has_published_state(cfg.model) and has_published_state(cfg.stages.teacher.config.model)
    given = {"stages.teacher.checkpoint": str(teacher), "work_dir": "other"}
    assert has_published_state(resolve(tiny_config(phantom, "ts", given)).model)
    with pytest.raises(UserError, match="published_state True, not False"):
        train(tiny_config(phantom, "ts", given | {"model.published_state": False}))
    sharper = resolve(tiny_config(phantom, "ts", {"model.neck.sharpness": 9}))
    assert sharper.stages.teacher.config.model.neck.sharpness == 9


def test_configs_with_the_authors_settings_keep_the_published_state(phantom):
    copy_configs("configs")
    with open("configs/surgfutr/s_cholect50.py", "a") as file:
        file.write('model["neck"]["strength"] = 1.0\n')
    options = {"data.root": str(phantom), "method": "surgfutr_s"}
    cfg = resolve(load_config("configs/sfpbench/rsd_cholect50.py", options))
    assert cfg.model.neck.strength == cfg.stages.pretraining.config.model.neck.strength == 1
    options = {"data.root": str(phantom), "model.published_state": False}
    with pytest.raises(UserError, match="Remove strength"):
        resolve(load_config("configs/surgfutr/s_cholect50.py", options))


def test_a_forecaster_shows_its_student_the_frames_that_it_was_trained_on(clinic):
    trained = Checkpoint.read(train(custom_config(clinic, "s", SPARSE)))
    student = {k: v for k, v in trained.record["model"].items() if k not in ("size", "num_frames")}
    options = {"data": dict(name="custom", root=str(clinic), size=32), "train_cfg.max_epochs": 1}
    options |= {"model.backbone": dict(num_frames=4, student=student | {"_delete_": True})}
    options |= {"model.cls_head": TINY_HEAD, "stages.encoder.checkpoint": str(trained.path)}
    file = REPO / "configs/forecast/state_cholect50.py"
    predictor = Predictor.from_checkpoint(train(load_config(file, options)))
    assert predictor.moments("video").tolist() == [-3, -2, -1, 0]
    with pytest.raises(UserError, match="other settings"):
        train(load_config(file, options | {"model.backbone.student.neck.sharpness": 2}))


def test_the_state_stays_a_clustering_on_real_frames(real_data):
    """At every step of training. The published state shows that these frames can collapse one."""
    split = dict(train=["op04"], val=["op01"], test=[])
    options = {"data": dict(name="custom", track="phase", split=split, size=80), **SPARSE}
    options |= {"model.neck.num_clusters": 25, "optim_wrapper.optimizer.lr": 3e-3}
    options |= {"default_hooks.logger.interval": 1, "log_processor.window_size": 1}
    cosines = {}
    for published in (False, True):
        own = {"model.published_state": published, "work_dir": str(published)}
        train(tiny_config(real_data / "six_operations", "s", options | own, epochs=4))
        (log,) = Path(str(published)).glob("*/vis_data/scalars.json")
        steps = [s for s in map(json.loads, log.read_text().splitlines()) if "loss" in s]
        cosines[published] = [step["centroid_cosine"] for step in steps]
        assert published or all(2 <= step["graph_neighbours"] <= 16 for step in steps)
    assert len(cosines[False]) > 30 and max(cosines[False]) < 0.8 < 0.95 < max(cosines[True])
