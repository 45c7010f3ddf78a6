"""A checkpoint's crop goes wherever the checkpoint goes."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmsurg import Predictor, UserError
from mmsurg.apis import evaluate, extract, train
from mmsurg.checkpoints import Checkpoint
from mmsurg.evaluation import Results
from mmsurg.media import open_frames
from tests.helpers import phase_config


def test_a_model_that_crops_does_not_see_side_bars(phase_phantom):
    root = Path(shutil.copytree(phase_phantom, "cholec80"))
    for file in map(str, root.rglob("*.png")):
        cv2.imwrite(file, np.pad(cv2.imread(file), ((0, 0), (6, 6), (0, 0))))
    cfg = phase_config(root, options={"data.crop_borders": True, "test_evaluator.out_dir": "out"})
    predictor = Predictor.from_checkpoint(checkpoint := train(cfg))
    with_bars, without = (next(r.rglob("frames/video49")) for r in (root, phase_phantom))
    expected = predictor.predict(without).values["probabilities"]
    assert np.ptp(expected, axis=0).max() > 1e-3

    evaluate(cfg, checkpoint)
    tested = Results.read(Path("out/results.npz"))
    assert tested.prediction[tested.video == "video49"].tolist() == expected.argmax(1).tolist()
    stream, frames = predictor.stream(), open_frames(with_bars, first_number=None)
    plain = phase_config(root)
    features = extract(plain, checkpoint, "features")
    for found in (
        predictor.predict(with_bars).values["probabilities"],
        predictor.predict(features / "video49.npy").values["probabilities"],
        [stream.push(frame).values["probabilities"] for frame in frames.at(frames.seconds())],
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)

    (stage,) = Path("work_dirs/stages").glob("*/best.pth")
    assert Checkpoint.read(stage).shrink.crop_borders
    with pytest.raises(UserError, match=r"add --cfg-options data\.crop_borders=True"):
        evaluate(plain, checkpoint)
    with pytest.raises(UserError, match=r"add --cfg-options data\.crop_borders=True"):
        train(phase_config(root, options={"stages.encoder.checkpoint": str(stage)}))
    options = {"model.backbone.pretrained": str(stage)}
    uncropped = extract(phase_config(root, "frozen", options), out="uncropped")
    with pytest.raises(UserError, match="features of another encoder"):
        predictor.predict(uncropped / "video49.npy")
