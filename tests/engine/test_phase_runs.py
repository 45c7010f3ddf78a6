"""HID-SSM's two stages, from files to scores."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mmsurg import UserError
from mmsurg.apis import cross_validate, evaluate, explain, extract, load_config, train
from mmsurg.checkpoints import RunFolder
from mmsurg.engine import Checkpoint, open_dataset
from mmsurg.evaluation import score_folders
from mmsurg.media import feature_cache
from mmsurg.models.feature_extractor import FeatureExtractor
from mmsurg.phantom import write_phantom
from mmsurg.sources import read_dataset
from mmsurg.sources.check import check_dataset
from tests.helpers import (
    REPO,
    as_arguments,
    assert_same_weights,
    phase_config,
    phase_options,
    run,
    weights,
)

CONFIGS = [*sorted(REPO.glob("configs/hid_ssm/*.py")), REPO / "configs/demo/causal_cholec80.py"]


@pytest.fixture(scope="module")
def causal(phase_phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("causal")
    places = {"work_dir": str(folder / "run"), "stages_dir": str(folder / "stages")}
    checkpoint = train(phase_config(phase_phantom, options=places))
    encoder = RunFolder(checkpoint.parent).stage_paths()["encoder"]
    return SimpleNamespace(checkpoint=checkpoint, encoder=encoder, stages=places["stages_dir"])


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shipped")


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_shipped_config_trains_and_saves_what_score_reads(path, shared_folder):
    method, dataset = path.stem.split("_")
    root = shared_folder / dataset
    write_phantom(dataset, root, videos=4, seconds=20, height=16)
    places = {"stages_dir": str(shared_folder), "test_evaluator.out_dir": "guesses"}
    cfg = load_config(path, phase_options(root, method) | places)
    scores = evaluate(cfg, train(cfg))
    assert ("phase/relaxed/accuracy" in scores) == (dataset in ("cholec80", "m2cai16"))
    for prefix, subsets in (("phase", ["test"]), ("phase/val+test", ["val", "test"])):
        again = score_folders(root, "guesses", dataset, split="split.json", subsets=subsets)
        for name in ("accuracy", "jaccard"):
            assert again["strict"][name]["mean"] == pytest.approx(scores[f"{prefix}/{name}"])


def test_the_configs_have_the_papers_depths_and_rates():
    def head(name):
        return load_config(REPO / "configs" / "hid_ssm" / f"{name}.py").model.cls_head

    for method, depths in (("causal", [4, 4, 5]), ("contextual", [5, 4, 4])):
        heads = [head(f"{method}_{name}") for name in ("cholec80", "m2cai16", "heichole")]
        assert [h.global_layers for h in heads] == depths
        assert all(h.causal == (method == "causal") for h in heads)


def test_the_encoder_learns_at_a_quarter_of_its_heads_rate(causal):
    groups = torch.load(causal.encoder.with_name("epoch_1.pth"))["optimizer"]["param_groups"]
    rates = {(group["lr"], group["weight_decay"]) for group in groups if group["params"] != []}
    assert {(5e-5, 0.01), (2e-4, 0.01), (2e-4, 0)} <= rates


def test_an_epoch_of_stage_1_shows_each_frame_once(phase_phantom):
    cfg = phase_config(phase_phantom, "encoder", {"train_dataloader.dataset.frames_per_sample": 9})
    dataset = open_dataset(cfg, "train")
    samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    assert all(len(s["seconds"]) <= 9 and np.ptp(np.diff(s["seconds"])) == 0 for s in samples)
    for video_id, surgery in dataset.surgeries.items():
        shown = [s for s in samples if s["video_id"] == video_id]
        assert sorted(t for s in shown for t in s["seconds"]) == list(range(surgery.seconds - 1))
        assert all(
            (s["truth"]["label"] == surgery.labels["phase"][s["seconds"]]).all() for s in shown
        )


def test_the_checkpoint_holds_the_encoder_and_no_names(causal, phase_phantom):
    own, stage = weights(causal.checkpoint), weights(causal.encoder)
    encoder = [key for key in stage if key.startswith("backbone.")]
    assert encoder and all(torch.equal(own[key], stage[key]) for key in encoder)
    saved = Checkpoint.read(shutil.copy(causal.checkpoint, "alone.pth"))
    assert "video0" not in json.dumps(saved.record) and "/" not in json.dumps(saved.record)
    frames = torch.zeros(3, 32, 32, 3, dtype=torch.uint8)
    assert saved.build_model()([frames])[0].shape == (3, 7)


def test_two_runs_with_one_seed_give_equal_weights(causal, phase_phantom):
    again = train(phase_config(phase_phantom, options={"data.cache": "cache"}))
    assert_same_weights(again, causal.checkpoint)
    other = train(phase_config(phase_phantom, options={"randomness.seed": 1}))
    key = "backbone.model.patch_embed.proj.weight"
    assert not torch.equal(weights(other)[key], weights(causal.checkpoint)[key])


def test_a_resumed_run_equals_an_unbroken_one(causal, phase_phantom):
    def config(name, epochs, **options):
        places = {"work_dir": name, "stages_dir": causal.stages, "train_cfg.max_epochs": epochs}
        batched = {"train_dataloader.batch_size": 2, "model.cls_head.dropout": 0.1}
        return phase_config(phase_phantom, "contextual", places | batched | options)

    for cfg in (config("whole", 2), config("parts", 1), config("parts", 2, resume=True)):
        train(cfg)
    assert_same_weights("whole/epoch_2.pth", "parts/epoch_2.pth")


def test_missing_frames_and_labels_give_no_features_and_no_score(causal, phase_phantom):
    root = Path(shutil.copytree(phase_phantom, "copy"))
    for second in (5, 6):
        (root / "frames" / "video49" / f"video49_{second + 1:06d}.png").unlink()
    file = root / "phase_annotations" / "video49-phase.txt"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(lines[: 1 + 250] + lines[1 + 400 :]))
    cfg = phase_config(root, options={"test_evaluator.out_dir": "guesses"})
    accuracy = evaluate(cfg, causal.checkpoint)["phase/accuracy"]

    def read(path, step):
        return dict(line.split() for line in Path(path).read_text().splitlines()[1::step])

    truth, guesses = read(file, 25), read("guesses/video49-phase.txt", 1)
    assert [frame for frame in guesses if guesses[frame] == "NoFrame"][:2] == ["125", "150"]
    hits = [truth[frame] == guesses[frame] for frame in truth if guesses[frame] != "NoFrame"]
    assert len(hits) == len(guesses) - 9 and accuracy == pytest.approx(100 * np.mean(hits))
    Path("one.json").write_text('{"test": [49]}')
    scored = score_folders(root, "guesses", "cholec80", split="one.json")
    assert scored["strict"]["accuracy"]["mean"] == pytest.approx(accuracy)
    features = np.load(extract(cfg, causal.checkpoint) / "video49.npy")
    assert np.flatnonzero(np.isnan(features).any(1)).tolist() == [5, 6]


def test_extraction_streams_the_frames_of_training_and_goes_on_after_a_kill(
    causal, phase_phantom, monkeypatch
):
    options = {"data.cache": "cache", "optim_wrapper.dtype": "float32"}
    cfg, counts, encode = (
        phase_config(phase_phantom, options=options),
        [],
        FeatureExtractor.__call__,
    )

    def counted(self, frames):
        counts.append(len(frames))
        if len(counts) == 6:
            raise KeyboardInterrupt
        return encode(self, frames)

    monkeypatch.setattr(feature_cache, "PART_SECONDS", 16)
    monkeypatch.setattr(FeatureExtractor, "__call__", counted)
    with pytest.raises(KeyboardInterrupt):
        extract(cfg, causal.encoder, "out")
    first, *others = sorted(Path("cache").glob("features-*/*.npy"))
    kept, done_before = sum(len(np.load(part)) for part in others), sum(counts)
    first.write_bytes(first.read_bytes()[:200])
    files = sorted(extract(cfg, causal.checkpoint, "out").glob("*.npy"))
    assert sum(counts) - done_before == sum(len(np.load(file)) for file in files) - kept
    assert len(files) == 4 and not list(Path("cache").glob("frames-*"))

    video = open_dataset(cfg, "train").videos["video01"]
    frames = torch.from_numpy(video.frames.at(video.seconds))
    expected = Checkpoint.read(causal.encoder).build_model().encode(frames).detach()
    np.testing.assert_allclose(np.load("out/video01.npy"), expected, atol=1e-5)
    with pytest.raises(UserError, match="features of another encoder"):
        extract(phase_config(phase_phantom, options={"randomness.seed": 3}), out="out")


def test_exported_features_train_alike_and_remember_what_their_encoder_saw(causal, phase_phantom):
    options = {"data.features": str(extract(phase_config(phase_phantom), causal.checkpoint))}
    cfg = phase_config(phase_phantom, options=options)
    checkpoint = train(cfg)
    assert not Path("work_dirs/stages").exists()
    assert not any(key.startswith("backbone") for key in weights(checkpoint))
    with pytest.raises(UserError, match="features of your own"):
        evaluate(phase_config(phase_phantom), checkpoint)
    swapped = {"data.split": {"train": [49], "val": [41], "test": [1]}}
    with pytest.raises(
        UserError,
        match=r"No test videos remain: features\.json or an ancestor was trained on video01",
    ):
        train(phase_config(phase_phantom, options=options | swapped))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.T.astype(np.float16), None),
        (lambda rows: rows[:-2], None),
        (lambda rows: rows[:-3], r"video02\.npy lasts .*video02-phase\.txt, line"),
        (lambda rows: rows[:, :4], "has 4 channels, and the model takes 5"),
        (lambda rows: rows[:, 0], r"holds float64 \[\d+\]"),
        (lambda rows: rows + np.array([0, 0, 0, 0, np.inf]), "row 0 has NaN or infinite"),
        (lambda rows: rows.astype(object), r"not a whole \.npy file of numbers"),
    ],
)
def test_own_features_are_checked(phase_phantom, change, message):
    Path("own").mkdir()
    for video_id, surgery in read_dataset("cholec80", phase_phantom).items():
        # Each phase has a vector of its own.
        rows = np.random.default_rng(0).normal(size=(7, 5))[surgery.labels["phase"]]
        np.save(f"own/{video_id}.npy", change(rows) if video_id == "video02" else rows)
    cfg = phase_config(phase_phantom, "tecno", {"data.features": "own", "model.cls_head.layers": 1})
    if message is None:
        cfg.merge_from_dict({"train_cfg.max_epochs": 30, "optim_wrapper.optimizer.lr": 0.01})
        assert evaluate(cfg, train(cfg))["phase/accuracy"] > 85
    else:
        with pytest.raises(UserError, match=message):
            train(cfg)


def test_each_fold_has_its_own_encoder_and_a_second_run_trains_nothing():
    write_phantom("custom", "root", videos=7, seconds=20, height=16, mp4=False)
    cfg = phase_config("root", dataset="custom")
    result, surgeries = cross_validate(cfg, 2), read_dataset("custom", "root")
    records = [Checkpoint.read(path).record for path in result.checkpoints]
    assert records[0]["stages"] != records[1]["stages"] and Path("root/split_order.json").exists()
    log = next(result.checkpoints[0].parent.glob("*/*.log")).read_text()
    notes = check_dataset("custom", "root", split="fold1of2", decode=False).notes
    assert len(notes) > 3 and [note for note in notes if note not in log] == []
    for number, record in enumerate(records, 1):
        tested = (result.folder / f"fold{number}" / "predictions").glob("*-phase.txt")
        digests = {surgeries[file.name.removesuffix("-phase.txt")].digest for file in tested}
        assert digests and digests.isdisjoint(record["trained_on"] + record["chosen_on"])
    assert (
        len(score_folders("root", result.folder / "predictions", "custom")["strict"]["per_video"])
        == 7
    )

    written = [path.stat().st_mtime_ns for path in result.checkpoints]
    assert cross_validate(cfg, 2) == result and "phase/accuracy" in result.table()
    assert [path.stat().st_mtime_ns for path in result.checkpoints] == written
    assert cross_validate(cfg, 2, force=True) == result
    assert len(list(Path("work_dirs").rglob("earlier_*/best.pth"))) == 4


def test_one_recording_under_two_names_is_not_split(causal):
    write_phantom("custom", "root", videos=4, seconds=20, height=16, mp4=False)
    shutil.rmtree("root/frames/case80")
    shutil.copytree("root/frames/case01", "root/frames/case80")
    for folder in ("root/labels", "root/labels/step"):
        shutil.copy(f"{folder}/case01.csv", f"{folder}/case80.csv")
    with pytest.raises(UserError, match=r"case80 \(test\) and case01 \(train\) are the same"):
        train(phase_config("root", dataset="custom"))
    assert not Path("root/split_order.json").exists()


def test_an_encoder_serves_other_data_but_not_its_own_videos_as_test(causal, phase_phantom):
    given = {"stages.encoder.checkpoint": str(causal.checkpoint)}
    write_phantom("m2cai16", "root", videos=3, seconds=20, height=16)
    assert (
        len(
            Checkpoint.read(train(phase_config("root", "causal", given, "m2cai16"))).record[
                "trained_on"
            ]
        )
        == 3
    )
    swapped = {"data.split": {"train": [49], "val": [41], "test": [1]}}
    with pytest.raises(UserError, match="was trained on video01"):
        train(phase_config(phase_phantom, options=given | swapped))


def test_figures_are_drawn_from_the_checkpoint_alone(causal):
    write_phantom("cholec80", "root", videos=3, seconds=20, height=16)
    video, labels = "root/videos/video01.mp4", "root/phase_annotations/video01-phase.txt"
    files = explain(causal.checkpoint, video, "out", labels=labels, at=[7], suffix="svg")
    assert all("Truth" in file.read_text() for file in files) and len(files) == 3
    assert "At 7 s" in files[1].read_text() and "GR-SSM 4" in files[2].read_text()
    with pytest.raises(UserError, match="no frame at 99 s"):
        explain(causal.checkpoint, video, "out", at=[99])


def test_two_processes_train_extract_and_score_as_one_does(phase_phantom):
    config, tools = REPO / "configs/hid_ssm/causal_cholec80.py", REPO / "tools"
    options = phase_options(phase_phantom) | {"data.cache": "cache"}
    arguments = as_arguments({key: str(value).replace(" ", "") for key, value in options.items()})
    run(tools / "dist_train.sh", config, 2, *arguments)
    best, cfg = "work_dirs/hid_ssm/causal_cholec80/best.pth", phase_config(phase_phantom)
    run(tools / "dist_test.sh", config, best, 2, *arguments)
    (saved,) = Path("work_dirs").rglob("predictions/scores.json")
    scores = json.loads(saved.read_text())["val+test"]["strict"]["accuracy"]["mean"]
    assert scores == evaluate(cfg, best)["phase/val+test/accuracy"]

    shutil.rmtree("cache")
    run(tools / "dist_run.sh", 2, "extract", config, best, "--out", "two", *arguments)
    for file in extract(cfg, best).glob("*.npy"):
        np.testing.assert_allclose(np.load(file), np.load(Path("two", file.name)), atol=0.02)
