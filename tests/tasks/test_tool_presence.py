"""Tool presence, from label files to a report, through code that does not know of it."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

from mmsurg import Predictor, UserError
from mmsurg.apis import evaluate, load_config, train
from mmsurg.cli import main
from mmsurg.evaluation import Results
from mmsurg.media import open_frames
from mmsurg.phantom import write_phantom
from mmsurg.sources import open_source, read_dataset
from mmsurg.tasks import TASKS
from tests.helpers import REPO, phase_options


def config(dataset, **options):
    path = REPO / f"configs/tool_presence/causal_{dataset}.py"
    return load_config(path, phase_options("root") | {"test_evaluator.out_dir": "out"} | options)


@pytest.mark.parametrize(
    ("dataset", "labels"), [("cholec80", "tool_annotations"), ("custom", "labels/tool")]
)
def test_it_trains_tests_predicts_streams_and_reports(dataset, labels):
    write_phantom(dataset, "root", videos=4, seconds=60, height=16)
    scores = evaluate(cfg := config(dataset), checkpoint := train(cfg))
    (video_id,) = {*Results.read(Path("out/results.npz")).video}
    surgery, predictor = (
        read_dataset(dataset, "root")[video_id],
        Predictor.from_checkpoint(checkpoint),
    )
    prediction = predictor.predict(surgery.video)
    truth, by_tool = surgery.labels["tool"][: len(prediction)], {}
    for index in np.flatnonzero((truth == 1).any(0)):
        precision = average_precision_score(truth[:, index], prediction.probabilities[:, index])
        by_tool[f"tool_presence/AP_{prediction.classes[index]}"] = 100 * precision
    expected = by_tool | {"tool_presence/mAP": np.mean(list(by_tool.values()))}
    assert len(by_tool) > 1 and scores == pytest.approx(expected, abs=0.01)

    stream = predictor.stream()
    answers = [stream.push(frame) for frame in open_frames(surgery.video).at(range(20))]
    streamed = [answer.probabilities for answer in answers]
    np.testing.assert_allclose(streamed, prediction.probabilities[:20], atol=1e-4)

    assert main(["predict", str(checkpoint), str(surgery.video), "--labels", f"root/{labels}"]) == 0
    rows = list(
        csv.DictReader(Path(f"predictions/{video_id}.csv").read_text("utf-8-sig").splitlines())
    )
    for tool in prediction.classes:
        found = [(row[f"tool:{tool}"] == "present", float(row[f"p:tool:{tool}"])) for row in rows]
        assert all(is_present == (chance > 0.5) for is_present, chance in found)
    assert len(json.loads(Path(f"predictions/{video_id}.json").read_text())["segments"]) == 7
    page = Path(f"predictions/{video_id}.html").read_text()
    assert all(text in page for text in ("Tool presence", "True tool", "each tool is in view"))


def test_it_learns_tools_that_the_features_show():
    write_phantom("cholec80", "root", videos=4, seconds=200, height=16, mp4=False)
    Path("features").mkdir()
    for video_id, surgery in read_dataset("cholec80", "root").items():
        np.save(f"features/{video_id}.npy", surgery.labels["tool"][:-1] * 2.0 - 1)
    options = {"train_cfg.max_epochs": 20, "optim_wrapper.optimizer.lr": 0.01}
    cfg = config("cholec80", **options, **{"data.features": "features"})
    score = evaluate(cfg, train(cfg))["tool_presence/mAP"]
    blind = Results.read(Path("out/results.npz")).blind()["Best constant"].plain_scores()["mAP"]
    assert score > 80 > 40 > blind


def test_the_loss_is_binary_cross_entropy_over_the_labelled_seconds():
    logits, labels = torch.tensor([[[0.0, 2], [9, 9], [-1, 0]]]), [[[1, 0], [-1, -1], [0, 1]]]
    expected = -np.log([0.5, 1 / (1 + np.e**2), 1 / (1 + np.e**-1), 0.5]).mean()
    assert TASKS["tool_presence"].loss(logits, torch.tensor(labels)).item() == pytest.approx(
        expected
    )


def test_no_other_file_names_it():
    files = (file for file in REPO.glob("mmsurg/**/*.*") if file.suffix in (".py", ".html"))
    naming = [f.name for f in files if re.search("tool.?presence", f.read_text("utf-8"), re.I)]
    assert naming == ["tool_presence.py"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("start,end,Hook,Clip Applier\n0,2,1,0\n2,3,1,1\n4,5,0,0", None),
        ("second;clip applier;HOOK\n0;0;1\n1;0;1.0\n2;1;1\n3;;\n4;0;0", None),
        ("start,end,Hook,Clip Applier\n0,2,1,\n2,3,0,1", "line 2: Clip Applier is blank"),
        ("start,end,Hook,Bag\n0,2,1,0", "expected a column of 0 and 1 for each"),
        ("start,label\n0,Hook", "several tool labels can hold at once"),
    ],
)
def test_your_own_tools_are_read_from_a_column_for_each(rows, message):
    (folder := Path("own/labels/tool")).mkdir(parents=True)
    (folder / "a.csv").write_text(rows)
    (folder / "b.csv").write_text("start,end,Hook,Clip Applier\n0,9,0,1")
    if message:
        with pytest.raises(UserError, match=message):
            read_dataset("custom", "own")
    else:
        assert open_source("custom", "own").classes == {"tool": ["Clip Applier", "Hook"]}
        track = read_dataset("custom", "own")["a"].labels["tool"]
        assert track.tolist() == [[0, 1], [0, 1], [1, 1], [-1, -1], [0, 0]]


def test_a_task_refuses_the_other_kind_of_track():
    write_phantom("cholec80", "root", videos=4, seconds=20, height=16, mp4=False)
    with pytest.raises(UserError, match="needs a column of 0 and 1"):
        train(config("cholec80", **{"data.track": "phase"}))
    with pytest.raises(UserError, match="tool gives a second several labels"):
        train(config("cholec80", **{"data.task": "phase"}))
