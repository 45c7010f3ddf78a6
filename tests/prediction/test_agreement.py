"""Testing, predicting, streaming and onnxruntime give the same answers."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmsurg import Predictor, UserError
from mmsurg.apis import evaluate, export_onnx
from mmsurg.cli import main
from mmsurg.media import ImageFolder, open_frames
from mmsurg.media.live import follow
from mmsurg.media.windows import window_times, windows
from tests.helpers import REPO, even_times, needs_cuda, write_painted_video
from tests.prediction.conftest import KINDS

CAUSAL = [kind for kind in KINDS if kind not in ("contextual", "teacher")]


def assert_agree(answers, prediction, atol=1e-4):
    for name, rows in prediction.values.items():
        found = np.array([answer[name] for answer in answers])
        assert np.ptp(rows, axis=0).max() > 10 * atol
        np.testing.assert_allclose(found, rows[: len(found)], atol=atol, rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_predict_gives_what_the_test_tool_does(models, kind):
    model = models(kind)
    cfg = model.cfg.copy()
    cfg.test_evaluator = [cfg.test_evaluator, dict(type="DumpResults", out_file_path="dump.pkl")]
    evaluate(cfg, model.checkpoint)
    samples = [s for s in pickle.loads(Path("dump.pkl").read_bytes()) if s["video_id"] == model.id]
    prediction = Predictor.from_checkpoint(shutil.copy(model.checkpoint, ".")).predict(model.video)
    assert samples and len(prediction) == np.ceil(open_frames(model.video).duration)
    for sample in samples:
        if "answers" in sample:
            assert sample["answers"].keys() == prediction.values.keys()
            for name, rows in sample["answers"].items():
                np.testing.assert_allclose(prediction.values[name], rows, atol=1e-4, rtol=1e-5)
        else:
            (ours,) = prediction.at(sample["time"] - 1).values.values()
            ours = ours[sample["horizon"] // 2] if kind == "told" else ours
            np.testing.assert_allclose(ours, sample["pred_score"], atol=1e-4)


@pytest.mark.parametrize("kind", CAUSAL)
def test_a_stream_that_is_saved_and_restored_gives_what_predict_does(models, kind):
    model = models(kind)
    predictor = Predictor.from_checkpoint(model.checkpoint)
    stream, answers = predictor.stream(), []
    for number, (time, frame) in enumerate(follow(str(model.video))):
        answers += stream.feed(frame, time)
        if number == 412:
            stream.save("state.pt")
            stream = Predictor.from_checkpoint(model.checkpoint).stream("state.pt")
            assert stream.latest.second == answers[-1].second
    prediction = predictor.predict(model.video)
    assert [answer.second for answer in answers] == list(range(len(prediction)))
    assert_agree([answer.values for answer in answers], prediction)
    stream.save("later.pt")
    assert Path("later.pt").stat().st_size < 2 * Path("state.pt").stat().st_size


@pytest.mark.parametrize("kind", ["causal", "forecaster", "student", "on_state"])
def test_one_frame_a_second_equals_a_folder_of_images_with_its_gaps(models, kind):
    from PIL import Image

    model, kept = models(kind), [*range(9), 11, *range(20, 30)]
    predictor, frames = (
        Predictor.from_checkpoint(model.checkpoint),
        open_frames(model.video).at(kept),
    )
    Path("images").mkdir()
    for second, frame in zip(kept, frames, strict=True):
        Image.fromarray(frame).save(f"images/{second + 1:04d}.png")
    prediction, stream = predictor.predict("images"), predictor.stream()
    assert np.flatnonzero(prediction.has_answer).tolist() == kept
    assert_agree(
        [stream.push(frame).values for frame in frames[:9]], predictor.predict(cut("images", 9))
    )
    if kind in ("causal", "forecaster"):
        for second, frame in zip(kept[9:], frames[9:], strict=True):
            (answer,) = stream.feed(frame, second)
            np.testing.assert_allclose(
                answer.probabilities, prediction.probabilities[second], atol=1e-4
            )


def cut(folder, count):
    Path("first").mkdir()
    for file in sorted(Path(folder).iterdir())[:count]:
        shutil.copy(file, "first")
    return "first"


@pytest.mark.parametrize(
    "kind",
    ["causal", "decoded", "tecno", "forecaster", "on_state", "student", "lite", "rsd", "told"],
)
def test_onnxruntime_gives_what_predict_does(models, kind):
    model = models(kind)
    assert main(["export", str(model.checkpoint), "model.onnx"]) == 0
    session, predictor = (
        onnxruntime.InferenceSession("model.onnx"),
        Predictor.from_checkpoint(model.checkpoint),
    )
    names = [output.name for output in session.get_outputs()]
    state = {
        i.name: np.zeros(i.shape, np.float32) for i in session.get_inputs() if "state" in i.name
    }
    clips = (
        c
        for batch in predictor.clip_batches(open_frames(model.video), np.arange(35))
        for c in batch
    )
    answers = []
    for second, clip in enumerate(clips):
        offered = {"frames": clip[None], **state} | (
            {"second": np.array([second])} if state else {}
        )
        used = {i.name: offered[i.name] for i in session.get_inputs()}
        outputs = dict(zip(names, session.run(None, used), strict=True))
        state = {name: outputs[f"next_{name}"] for name in state}
        answers.append({name: value[0] for name, value in outputs.items()})
    assert_agree(answers, predictor.predict(model.video))

    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert about["classes"] == predictor.predict(model.video).classes
    assert about["preprocessing"]["size"] == 32
    data = Path("model.onnx").read_bytes()
    assert str(REPO).encode() not in data and b"site-packages" not in data


@pytest.mark.parametrize(
    ("kind", "reason"), [("contextual", "contextual"), ("teacher", "a teacher")]
)
def test_a_model_that_sees_the_future_refuses_to_stream(models, kind, reason):
    with pytest.raises(UserError, match=f"cannot stream: it is {reason}, so each answer depends"):
        Predictor.from_checkpoint(models(kind).checkpoint).stream()
    if kind == "contextual":
        with pytest.raises(UserError, match="cannot be exported as a step"):
            export_onnx(models(kind).checkpoint, "model.onnx")


def test_a_stream_refuses_wrong_frames_times_and_states(models):
    stream, frame = (
        Predictor.from_checkpoint(models("causal").checkpoint).stream(),
        np.zeros((9, 9, 3), np.uint8),
    )
    stream.push(frame, 5)
    for arguments, message in (
        ((frame / 2, 6), "uint8 RGB"),
        ((frame, 5), "must start from 0 and grow"),
    ):
        with pytest.raises(UserError, match=message):
            stream.push(*arguments)
    assert stream.push(frame).second == 6
    stream.save("state.pt")
    with pytest.raises(UserError, match="not a stream of this checkpoint"):
        Predictor.from_checkpoint(models("tecno").checkpoint).stream("state.pt")


@pytest.mark.parametrize("kind", KINDS)
def test_a_video_of_one_second_works(models, kind):
    write_painted_video(Path("short.mp4"), even_times(25, 1))
    assert main(["predict", str(models(kind).checkpoint), "short.mp4", "--pictures"]) == 0
    timeline = json.loads(Path("predictions/short.json").read_text())
    rows = Path("predictions/short.csv").read_text().splitlines()
    assert timeline["seconds"] == 1 and len(rows) == 1 + (kind != "teacher")


@given(st.sets(st.integers(0, 30), min_size=1), st.integers(1, 5))
def test_a_window_never_shows_a_later_second(available, batch_size):
    source = ImageFolder.__new__(ImageFolder)
    source._seconds, source.duration = np.array(sorted(available)), max(available) + 1
    seconds, asked = source.seconds(), []
    times = window_times(source, seconds, np.array([-3, -2.5, -1, 0]))
    expected = [
        [
            t if int(t // 1) in available else min(s for s in available if s >= t)
            for t in second + np.array([-3, -2.5, -1, 0])
        ]
        for second in seconds
    ]
    assert times.tolist() == expected and (times <= seconds[:, None]).all()
    found = windows(times, lambda own: asked.append(own) or iter(own), batch_size)
    assert np.concatenate(list(found)).tolist() == expected and len(asked) == 1


@needs_cuda
@pytest.mark.parametrize("kind", ["forecaster", "student"])
def test_a_gpu_predicts_and_streams_as_a_cpu_does(models, kind):
    model = models(kind)
    on_cpu, on_gpu = (
        Predictor.from_checkpoint(model.checkpoint, device=d) for d in ("cpu", "cuda")
    )
    stream, expected = on_gpu.stream(), on_cpu.predict(model.video)
    streamed = [a.values for t, frame in follow(str(model.video)) for a in stream.feed(frame, t)]
    torch.testing.assert_close(
        on_gpu.predict(model.video).values, expected.values, atol=0.02, rtol=0.02
    )
    np.testing.assert_allclose(
        [a["probabilities"] for a in streamed], expected.probabilities, atol=0.02
    )
