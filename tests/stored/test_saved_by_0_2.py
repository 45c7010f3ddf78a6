"""Files that release 0.2 saved, from a tiny model on a phantom. They must never be made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from mmsurg import Predictor
from mmsurg.datasets.feature_files import FeatureFile, read_about
from mmsurg.engine import Checkpoint
from mmsurg.evaluation import Results, score_folders
from mmsurg.sources.custom.split import fold_split, saved_order
from tests.helpers import paint

SAVED = Path(__file__).with_name("0.2")


def test_a_stream_goes_on_as_it_did():
    predictor = Predictor.from_checkpoint(SAVED / "hid_ssm.pth")
    fresh = predictor.stream()
    for number in range(5):
        fresh.push(paint(300 * number))
    then = [0.13076, 0.14576, 0.09669, 0.16631, 0.16559, 0.11503, 0.17986]
    for stream in (predictor.stream(SAVED / "stream.pt"), fresh):
        assert stream.push(paint(1500)).probabilities == pytest.approx(then, abs=2e-3)


def test_results_and_predictions_score_as_they_did():
    results = Results.read(SAVED / "results.npz").of_videos(["case04"])
    assert results.plain_scores()["accuracy"] == pytest.approx(100 / 17)
    scores = score_folders(SAVED / "case04.csv", SAVED / "predictions", "custom")["strict"]
    assert scores["accuracy"]["mean"] == pytest.approx(100 / 17)
    assert scores["jaccard"]["mean"] == pytest.approx(1.020408)


def test_features_keep_their_values_and_what_their_encoder_saw():
    features = FeatureFile(SAVED / "features/case04.npy").read()
    assert features.shape == (17, 16)
    assert features[3, :2] == pytest.approx(np.array([-0.2891004, -0.3736217]))
    seen = Checkpoint.read(SAVED / "hid_ssm.pth").record["trained_on"]
    assert read_about(SAVED / "features")["trained_on"] == seen and len(seen) == 3


def test_a_split_stays_though_its_patients_are_renamed():
    shutil.copy(SAVED / "split_order.json", ".")
    patients = {f"case{n:02}": f"new {max(n, 2)}" for n in (1, 2, 3, 4, 61, 80)}
    assert fold_split(saved_order(Path(), patients, 0), 1, 5) == {
        "train": ["case61", "case03", "case80"],
        "val": ["case01", "case02"],
        "test": ["case04"],
    }
