"""Runs that would end with a wrong result, and must say so."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
import torch

from mmsurg import Predictor, UserError
from mmsurg.apis import evaluate, extract, train
from mmsurg.engine import Checkpoint
from mmsurg.evaluation import Results
from mmsurg.phantom import write_phantom
from mmsurg.sources import read_dataset
from tests.helpers import phase_config

SPLIT = {"train": ["case01", "case02"], "val": ["case61"], "test": ["case80", "case04"]}


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    write_phantom("custom", "root", videos=6, seconds=20, height=16)


def config(method="frozen", **options):
    return phase_config("root", method, {"data.split": SPLIT} | options, "custom")


def remux(file, suffix):
    copy = file.with_name(f"copy{suffix}")
    with av.open(str(file)) as source, av.open(str(copy), "w") as target:
        target.metadata["title"] = "anonymised"
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            target.mux(packet)
    file.unlink()
    copy.rename(file.with_suffix(suffix))


def scored_videos(cfg, checkpoint):
    cfg.test_evaluator.out_dir = "out"
    evaluate(cfg, checkpoint)
    return {*Results.read(Path("out/results.npz")).as_scored().video}


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_a_training_video_is_known_in_another_container(suffix):
    checkpoint, before = train(config()), read_dataset("custom", "root")["case01"].digest
    remux(Path("root/videos/case01.mp4"), suffix)
    assert read_dataset("custom", "root")["case01"].digest != before
    Path("root/patients.csv").unlink()
    swapped = config(**{"data.split": {"train": [], "val": [], "test": ["case01", "case80"]}})
    assert scored_videos(swapped, checkpoint) == {"case80"}


def test_another_video_of_a_trained_patient_is_not_scored():
    checkpoint, table = train(config()), Path("root/patients.csv")
    patients = dict(line.split(",") for line in table.read_text().split())
    patients["case04"] = patients["case01"]
    table.write_text("".join(f"{video},{patient}\n" for video, patient in patients.items()))
    only_test = config(**{"data.split": SPLIT | {"train": []}})
    assert scored_videos(only_test, checkpoint) == {"case80"}


def test_features_of_another_encoder_are_refused_and_either_layout_predicts():
    models = [train(config(work_dir=f"run{n}", **{"randomness.seed": n})) for n in (0, 1)]
    ours, other = (extract(config(), model, f"features{n}") for n, model in enumerate(models))
    in_bf16 = extract(config(**{"optim_wrapper.dtype": "bfloat16"}), models[0], "bf16")
    checkpoint = train(config(**{"data.features": str(ours)}))
    assert scored_videos(config(**{"data.features": str(in_bf16)}), checkpoint)

    for model in (checkpoint, models[0]):
        predictor = Predictor.from_checkpoint(model)
        with pytest.raises(UserError, match="features of another encoder"):
            predictor.predict(other / "case01.npy")
        np.save("turned.npy", np.load(in_bf16 / "case01.npy").T)
        plain, turned = map(predictor.predict, (in_bf16 / "case01.npy", "turned.npy"))
        np.testing.assert_allclose(turned.probabilities, plain.probabilities, atol=1e-6)

    # Without its features.json, a folder is like the user's own.
    for _ in range(2):
        with pytest.raises(UserError, match="features of another encoder"):
            evaluate(config(**{"data.features": str(other)}), checkpoint)
        (other / "features.json").unlink(missing_ok=True)


def test_a_nan_loss_stops_training_and_nan_weights_do_not_predict():
    cfg = config(**{"optim_wrapper.optimizer.lr": 1e30, "train_cfg.max_epochs": 3})
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    with pytest.raises(UserError, match="Training diverged"):
        train(cfg)
    assert not list(Path("work_dirs").rglob("finished.json"))

    contents = torch.load(train(config()))
    contents["state_dict"]["cls_head.classifier.output.bias"][0] = torch.nan
    torch.save(contents, "nan.pth")
    with pytest.raises(UserError, match=r"nan\.pth has NaN weights"):
        Predictor.from_checkpoint("nan.pth")


def test_a_class_without_training_data_is_named_in_training_and_in_predicting(capsys):
    for file in (Path(f"root/labels/{video}.csv") for video in SPLIT["train"]):
        file.write_text(file.read_text().replace("ClippingCutting", "Preparation"))
    checkpoint = train(config())
    assert "No training sample shows ClippingCutting," in capsys.readouterr().out
    notes = Predictor.from_checkpoint(checkpoint).predict("root/videos/case80.mp4").notes
    assert "without an example of ClippingCutting" in notes[0]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"data.split": SPLIT | {"val": ["case80"], "test": ["case04"]}}, "the val data"),
        ({"optim_wrapper.optimizer.lr": 0.1}, "optim_wrapper.optimizer.lr"),
        ({"model.cls_head.dropout": 0.1}, "model.cls_head.dropout"),
    ],
)
def test_a_resumed_run_refuses_a_change_and_names_it(change, named):
    train(config())
    with pytest.raises(UserError, match=f"cannot be resumed after a change to {named}. "):
        train(config(resume=True, **{"train_cfg.max_epochs": 2}, **change))


def test_a_lengthened_run_does_not_pass_for_an_unbroken_one():
    def key(folder, epochs, **options):
        train(config(work_dir=folder, **{"train_cfg.max_epochs": epochs}, **options))
        return json.loads(Path(folder, "finished.json").read_text())["key"]

    short = key("parts", 1)
    assert key("parts", 1, resume=True) == short
    assert len({short, key("parts", 2, resume=True), key("whole", 2)}) == 3
    assert "root" not in json.dumps(Checkpoint.read("parts/epoch_2.pth").record)
