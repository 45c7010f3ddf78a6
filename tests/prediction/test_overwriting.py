"""Each command keeps the user's files, names its checkpoint, and accounts for its inputs."""

import copy
import hashlib
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image

from mmsurg import UserError
from mmsurg.apis import evaluate, explain, extract, load_config, train
from mmsurg.cli import main
from mmsurg.evaluation import Results, score_folders
from mmsurg.output_folder import LOG_FILE
from mmsurg.prediction.inputs import find_inputs
from tests.helpers import even_times, write_painted_video


def sha256(file):
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in Path(folder).rglob("[!.]*.*")}


@pytest.fixture
def video():
    return write_painted_video(Path("a.mp4"), even_times(2, 4))


def test_predict_keeps_a_corrected_file_and_another_checkpoints_results(models, video, capsys):
    first = models("causal").checkpoint
    torch.save(torch.load(first) | {"note": 1}, second := "second.pth")

    def predict(checkpoint):
        return main(["predict", str(checkpoint), str(video), "--out", "out"])

    assert predict(first) == predict(first) == 0
    earlier = contents("out")
    assert len(earlier) == 4 and json.loads(earlier["a.json"])["checkpoint"] == sha256(first)
    assert sha256(first)[:12] in earlier["a.html"].decode()
    assert predict(second) == 0
    assert contents(f"out/earlier_{sha256(first)[:12]}") == earlier
    assert json.loads(Path("out/a.json").read_text())["checkpoint"] == sha256(second)

    Path("out/a.srt").write_text("corrected")
    before = contents("out")
    assert predict(first) == predict(second) == 1
    assert contents("out") == before and "overwrite out/a.srt," in capsys.readouterr().err


def test_score_reads_what_predict_writes_and_names_the_checkpoint(models):
    model = models("causal")
    assert main(["predict", str(model.checkpoint), str(model.video), "--out", "out"]) == 0
    scores = score_folders(model.cfg.data.root, "out", "cholec80", split="split.json")
    assert scores["notes"] == [f"Made by checkpoint {sha256(model.checkpoint)[:12]}."]
    tested = evaluate(model.cfg, model.checkpoint)["phase/accuracy"]
    assert scores["strict"]["accuracy"]["mean"] == pytest.approx(tested, abs=3)


def test_a_test_replaces_its_own_results_and_no_label_file(models):
    model = models("causal")
    cfg, digest = copy.deepcopy(model.cfg), sha256(model.checkpoint)
    cfg.work_dir, cfg.test_evaluator.out_dir = "run", "out"
    assert evaluate(cfg, model.checkpoint) == evaluate(cfg, model.checkpoint)
    assert Results.read(Path("out/results.npz")).about["checkpoint"] == digest
    for name in ("predictions.json", "scores.json"):
        assert json.loads(Path("out", name).read_text())["checkpoint"] == digest

    before = contents(shutil.copytree(f"{cfg.data.root}/phase_annotations", "labels"))
    cfg.test_evaluator.out_dir = "labels"
    with pytest.raises(UserError, match=r"labels/video49-phase\.txt.*test_evaluator\.out_dir"):
        evaluate(cfg, model.checkpoint)
    assert contents("labels") == before


def test_extract_and_explain_keep_changed_files(models, video):
    model = models("causal")
    for _ in range(2):
        extract(copy.deepcopy(model.cfg), model.checkpoint, "out")
    figure = explain(model.checkpoint, video, "out")[-1]
    digest = json.loads(Path("out/features.json").read_text())["checkpoint"]
    assert digest == sha256(model.checkpoint) and digest in Image.open(figure).text["Title"]

    for file in (figure, Path("out/video49.npy")):
        file.write_text("changed")
    before = contents("out")
    with pytest.raises(UserError, match=r"overwrite out/video49\.npy,"):
        extract(copy.deepcopy(model.cfg), model.checkpoint, "out")
    with pytest.raises(UserError, match=f"overwrite {figure},"):
        explain(model.checkpoint, video, "out")
    assert contents("out") == before


def test_results_of_0_3_are_kept_and_do_not_stop_a_command(models, video):
    model = models("causal")
    cfg = copy.deepcopy(model.cfg)
    cfg.work_dir, cfg.test_evaluator.out_dir = "run", "out"

    def run_all():
        evaluate(cfg, model.checkpoint)
        extract(copy.deepcopy(model.cfg), model.checkpoint, "out")
        assert main(["predict", str(model.checkpoint), str(video), "--out", "out"]) == 0

    run_all()
    Path("out", LOG_FILE).unlink()
    for file in Path("out").glob("*.json"):
        about = json.loads(file.read_text()).items()
        file.write_text(json.dumps({k: v for k, v in about if k not in ("checkpoint", "weights")}))
    results = Results.read(file := Path("out/results.npz"))
    replace(results, about={"task": results.about["task"]}).save(file)
    before = contents("out")

    os.utime(labels := Path("out/video49-phase.txt"), (0, 0))
    with pytest.raises(UserError, match=f"overwrite {labels},"):
        run_all()
    labels.touch()
    run_all()
    assert contents("out/earlier_0.3") == before
    assert all(Path("out", name).is_file() for name in before)


def test_export_keeps_another_model(models, capsys):
    pytest.importorskip("onnxscript")
    Path("model.onnx").write_text("another model")
    assert main(["export", str(models("causal").checkpoint), "model.onnx"]) == 1
    assert Path("model.onnx").read_text() == "another model"


def test_training_in_the_configs_own_folder_leaves_the_config_as_it_is(models):
    text = f"# My notes.\n{models('causal').cfg.pretty_text}"
    Path("mine.py").write_text(text)
    train(load_config("mine.py", {"work_dir": "."}))
    assert Path("mine.py").read_text() == text


def test_every_entry_of_an_input_folder_is_accounted_for():
    names = "a.mp4 b.npy c.3gp notes.docx still1.jpg images/0.png images/more/d.mp4 parts/1.mp4"
    names += " parts/log.txt year/month/e.mp4 papers/a.pdf out/f.npy .hidden.mp4"
    for name in names.split():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).touch()

    def found(*paths, join=False):
        inputs = find_inputs([*map(Path, paths)], join=join, out=Path("in/out"))
        others = [entry for entries in inputs.others.values() for entry in entries]
        lists = (inputs.recordings, inputs.too_deep, others)
        return [" ".join(sorted(path.name for path in own)) for own in lists]

    others = "log.txt notes.docx papers still1.jpg"
    assert found("in", "in/a.mp4") == ["a.mp4 b.npy c.3gp images parts", "more year", others]
    assert found("in/images", "in/parts", join=True) == ["images parts", "more", "log.txt"]


def test_predict_names_what_it_did_not_predict(models, video, capsys):
    for folder in ("in/images", "in/year/month"):
        Path(folder).mkdir(parents=True)
    for place in ("in", "in/year/month"):
        shutil.copy(video, place)
    Image.new("RGB", (16, 16)).save("in/images/0.png")
    Path("in/notes.txt").touch()
    assert main(["predict", str(models("causal").checkpoint), "in"]) == 1
    assert sorted(file.stem for file in Path("predictions").glob("*.csv")) == ["a", "images"]
    out, err = capsys.readouterr()
    assert "skipped notes.txt" in out and "in/year was not predicted" in err
