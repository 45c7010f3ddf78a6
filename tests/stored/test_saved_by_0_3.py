"""Files that release 0.3 saved, from a tiny model on a phantom. They must never be made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import timm

from mmsurg import Predictor, UserError
from mmsurg.apis import evaluate, load_config, train
from mmsurg.engine import Checkpoint, open_dataset
from mmsurg.evaluation import Results, score_folders
from mmsurg.media import CachedFeatures
from mmsurg.models.feature_extractor import FeatureExtractor
from tests.helpers import REPO, weights

SAVED = Path(__file__).with_name("0.3")


@pytest.fixture(autouse=True)
def in_a_copy(in_scratch_folder):
    shutil.copytree(SAVED, ".", dirs_exist_ok=True)


def config(**options):
    """The saved run's. timm normalises for this ViT by 0.5, and 0.3 gave it ImageNet's values."""
    vit = dict(model_name="test_vit.r160_in1k", embed_dim=8, depth=1, num_heads=1, patch_size=8)
    head = dict(width=8, state_size=4, head_channels=8, proposal_layers=1, global_layers=1)
    saved = {
        "data": dict(root="data", split="split.json", size=16, cache="cache"),
        "model": dict(backbone=dict(vit, pretrained=None), cls_head=head),
        "optim_wrapper.dtype": "float32",
        "work_dir": "run",
    }
    return load_config(REPO / "configs/hid_ssm/causal_custom.py", saved | options)


def test_the_run_resumes_to_the_weights_that_it_reached_then():
    train(config(resume=True, **{"train_cfg.max_epochs": 2}))
    then = [-0.303606, 0.005893, 0.117038, 0.180663, 0.036180, -0.175407, -0.340158]
    bias = weights("run/epoch_2.pth")["cls_head.classifier.output.bias"]
    assert bias.tolist() == pytest.approx(then, abs=2e-5)
    assert not Path("work_dirs/stages").exists()
    assert Checkpoint.read("run/epoch_2.pth").record["preprocessing"]["mean"][0] == 123.675


def test_the_run_is_not_resumed_on_other_training_videos():
    with pytest.raises(UserError, match="other clips, labels or pictures"):
        train(config(resume=True, **{"data.split": dict(train=["case01"], val=["case61"])}))


def test_the_checkpoint_predicts_and_tests_as_it_did():
    prediction = Predictor.from_checkpoint("run/best.pth").predict("data/videos/case01.mp4")
    then = [0.13445, 0.12639, 0.17959, 0.13963, 0.17541, 0.13641, 0.10812]
    assert prediction.probabilities[9].tolist() == pytest.approx(then, abs=2e-3)
    assert evaluate(config(), "run/best.pth")["phase/accuracy"] == 12.5


def test_results_and_predictions_score_as_they_did():
    results = Results.read(Path("results/results.npz")).as_scored()
    assert results.plain_scores()["accuracy"] == 12.5
    scores = score_folders("data", "results", "custom", split="split.json")
    assert scores["strict"]["accuracy"]["mean"] == 12.5


def test_the_caches_are_read_and_features_only_by_their_own_encoder():
    encoder = FeatureExtractor(Checkpoint.read("run/best.pth").build_model(), "float32")
    if timm.__version__ == "1.1.0":  # The key covers how timm prints its layers.
        assert encoder.key_of_0_3.startswith("47502d6fa50c5212")

    def frames():
        return open_dataset(config(), "train").videos["case01"].frames

    # A folder is named after its recording's path, which differs in each checkout.
    features = CachedFeatures(frames(), encoder)
    Path("cache/frames-case01").rename(frames().folder)
    Path("cache/features-case01").rename(features.folder_for(encoder.key_of_0_3))
    # Release 0.3 gave an encoder that pools otherwise the same key.
    model = Checkpoint.read("run/best.pth").build_model()
    model.backbone.model.global_pool = model.backbone_settings["global_pool"] = "max"
    other = FeatureExtractor(model, "float32")
    assert other.key_of_0_3 == encoder.key_of_0_3 and CachedFeatures(frames(), other).missing()
    features = CachedFeatures(frames(), encoder)
    assert not features.missing() and not frames().missing(features.seconds).size
    again = encoder(frames().at(features.seconds)[:, None])
    np.testing.assert_allclose(features.read(), again, atol=1e-5)


def student_config(**options):
    vit = dict(pretrained=None, embed_dims=8, depth=1, num_heads=1, patch_size=8)
    saved = {
        "data": dict(name="custom", track="phase", root="data", split="split.json"),
        "data.size": 32,
        "data.num_frames": 4,
        "data.clip_sampler": dict(window=1, stride_present=3),
        "model.backbone": vit,
        "model.neck": dict(num_clusters=4, head_channels=2),
        "model.predictor.hidden_channels": 4,
        "model.cls_head": dict(embed_dims=4, readout=dict(head_channels=2)),
    }
    return load_config(REPO / "configs/surgfutr/ts_cholect50.py", saved | options)


def test_a_surgfutr_student_keeps_the_published_state_and_its_answers():
    prediction = Predictor.from_checkpoint("surgfutr_ts.pth").predict("data/videos/case01.mp4")
    then = [[0.24681, 0.10324, 0.31674, 0.33321], [0.28835, 0.22402, 0.28533, 0.20230]]
    np.testing.assert_allclose(prediction.probabilities[7, :2], then, atol=2e-4)
    scores = evaluate(student_config(), "surgfutr_ts.pth")
    assert scores["state_change/mAP"] == pytest.approx(18.0663, abs=1e-3)
    assert "state_change/priors_mAP" in scores
    with pytest.raises(UserError, match=r"model\.neck\.strength=1\.0"):
        evaluate(student_config(**{"model.published_state": False}), "surgfutr_ts.pth")
