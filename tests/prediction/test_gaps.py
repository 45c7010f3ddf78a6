"""A video with a gap, from the dataset to the answers."""

import shutil
from pathlib import Path

import av
import numpy as np
import pytest

from mmsurg import Predictor
from mmsurg.apis import evaluate, extract
from mmsurg.cli import main
from mmsurg.config.data import open_dataset
from mmsurg.evaluation import Results, score_folders
from mmsurg.media.live import follow
from mmsurg.prediction.report_panels import panels

GAP = range(12, 20)


def with_gap(model):
    """The model's config on a copy of its data, and the test video there, which has the gap."""
    root = Path(shutil.copytree(model.cfg.data.root, "data")).absolute()
    video = root / model.video.relative_to(model.cfg.data.root)
    with av.open(str(model.video)) as old, av.open(str(video), "w") as new:
        size = {"width": old.streams.video[0].width, "height": old.streams.video[0].height}
        stream = new.add_stream("libx264", 25, {"preset": "ultrafast"}, **size)
        for frame in old.decode(video=0):
            if int(frame.time) not in GAP:
                new.mux(stream.encode(frame))
        new.mux(stream.encode())
    cfg = model.cfg.copy()
    cfg.merge_from_dict({"data.root": str(root), "work_dir": "run"})
    return cfg, video


@pytest.mark.parametrize("kind", ["causal", "student"])
def test_a_gap_gets_no_answer_in_predict_or_live(models, kind):
    video, predictor = with_gap(models(kind))[1], Predictor.from_checkpoint(models(kind).checkpoint)
    prediction, stream = predictor.predict(video), predictor.stream()
    assert np.flatnonzero(~prediction.has_answer).tolist() == [*GAP]
    assert "no frames from 12.0 to 20.0 s" in prediction.notes[-1]
    if kind == "causal":
        true_ribbon = panels(prediction, np.zeros(len(prediction), int))[0]
        assert [bar["span"][:8] for bar in true_ribbon["bars"]] == ["00:00:00", "00:00:20"]
    answers = [a for time, frame in follow(str(video)) for a in stream.feed(frame, time)]
    seconds = [answer.second for answer in answers]
    assert seconds == np.flatnonzero(prediction.has_answer).tolist()
    found = [answer.probabilities for answer in answers]
    np.testing.assert_allclose(found, prediction.probabilities[seconds], atol=1e-4)


def test_a_gap_has_no_features_and_no_score(models):
    cfg, video = with_gap(model := models("causal"))
    features = np.load(extract(cfg.copy(), model.checkpoint, "features") / f"{model.id}.npy")
    assert np.flatnonzero(np.isnan(features).any(1)).tolist() == [*GAP]
    cfg.test_evaluator.out_dir = "results"
    evaluate(cfg, model.checkpoint)
    rows = Path(f"results/{model.id}-phase.txt").read_text().splitlines()[1:]
    assert [second for second, row in enumerate(rows) if "NoFrame" in row][: len(GAP)] == [*GAP]
    results = Results.read(Path("results/results.npz"))
    assert (results.video == model.id).sum() == len(features) - len(GAP)
    assert main(["predict", str(model.checkpoint), str(video), "--out", "out"]) == 0
    scores = score_folders(cfg.data.root, "out", "cholec80", split="split.json")
    assert f"{len(GAP)} labelled frames are NoFrame" in scores["notes"][-1]


def test_no_clip_touches_a_gap(models):
    model = models("student")
    touching = []
    for cfg in (model.cfg, with_gap(model)[0]):
        clips = (dataset := open_dataset(cfg, "test")).videos[model.id]
        touching.append(np.isin(dataset.frame_times(clips, clips.times).astype(int), GAP).any())
    assert touching == [True, False]
