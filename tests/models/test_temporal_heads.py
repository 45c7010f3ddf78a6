"""`check_temporal_head`, and the places that apply it."""

import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from mmaction.registry import MODELS
from torch import nn

from mmsurg import Predictor, UserError
from mmsurg.apis import Benchmark, export_onnx, run_benchmark, train
from mmsurg.models import TemporalHead
from mmsurg.sources import read_dataset
from mmsurg.testing import check_temporal_head
from tests.helpers import REPO, TINY_HEAD, phase_config, phase_options

SHIPPED = [
    name
    for name, kind in MODELS.module_dict.items()
    if kind.__module__.startswith("mmsurg.") and issubclass(kind, TemporalHead)
]


@MODELS.register_module(force=True)
class RunningMean(TemporalHead):
    """Sound, unless a `fault` is asked for."""

    causal = True

    def __init__(self, in_channels, num_classes, fault=None):
        super().__init__(in_channels, num_classes)
        self.fault, self.linear = fault, nn.Linear(in_channels, num_classes)
        self.norm = nn.BatchNorm1d(in_channels) if fault == "batch norm" else nn.Identity()
        self.scale = nn.Parameter(torch.full([in_channels], 1e-6), requires_grad=False)
        nn.init.zeros_(self.linear.weight)

    def forward(self, features, seconds):
        if self.fault == "normalises":
            features = features - features.mean(1, keepdim=True)
        if self.fault == "layer scale":
            features = features + self.scale * features.flip(1)
        if self.fault == "peeks":
            features = features.roll(-1, 1)
        if self.fault == "knows the length":
            features = features + seconds[..., None] / seconds.shape[1]
        counts = torch.arange(1, features.shape[1] + 1)[:, None]
        return self.linear(self.norm(features.mT).mT.cumsum(1) / counts)

    def initial_state(self):
        return [torch.zeros(1, 0, self.in_channels)]

    def step(self, features, seconds, state):
        past = torch.cat([state[0], features], 1)[:, -512 if self.fault == "forgets" else 0 :]
        return self.linear(past.mean(1, keepdim=True)), [past]


SSM = dict(type="HIDSSMHead", **TINY_HEAD)
PLAIN = {"local_layers": 0, "alpha": 1, "dropout": 0.2}
STRIDED = dict(type="StridedHead", head=SSM | PLAIN, stride=3)
SETTINGS = {
    "HIDSSMHead": [TINY_HEAD, TINY_HEAD | {"causal": False}, TINY_HEAD | PLAIN],
    "ForecastHead": [TINY_HEAD, TINY_HEAD | PLAIN],
    "StridedHead": [STRIDED | {"head": SSM}, STRIDED | {"causal": False}],
    "EnsembleHead": [dict(heads=dict(a=STRIDED, b=dict(type="LinearProbeHead")))],
}


@pytest.mark.parametrize(
    ("name", "options"), [(name, own) for name in SHIPPED for own in SETTINGS.get(name, [{}])]
)
def test_every_shipped_head_passes_and_is_left_as_it_was(name, options):
    head = MODELS.build(dict(type=name, in_channels=6, num_classes=4) | options)
    before, drawn = {k: v.clone() for k, v in head.state_dict().items()}, torch.get_rng_state()
    check_temporal_head(head, for_export=head.causal)
    torch.testing.assert_close(head.state_dict(), before, rtol=0, atol=0)
    assert head.training and torch.equal(drawn, torch.get_rng_state())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("normalises", "claims to be causal, but in evaluation"),
        ("layer scale", "claims to be causal, but in evaluation"),
        ("peeks", "claims to be causal, but in evaluation"),
        ("knows the length", "claims to be causal, but in evaluation"),
        ("batch norm", "claims to be causal, but in training"),
        ("forgets", "another output from step than from forward at second 512"),
    ],
)
def test_a_broken_promise_is_caught(fault, message):
    check_temporal_head(RunningMean(6, 4))
    with pytest.raises(UserError, match=message):
        check_temporal_head(RunningMean(6, 4, fault))


def test_training_streams_and_export_apply_the_check(phase_phantom):
    cfg = phase_config(phase_phantom, "frozen")
    cfg.model.cls_head = {"type": "RunningMean", "fault": "normalises"}
    with pytest.raises(UserError, match="RunningMean claims to be causal"):
        train(cfg)

    cfg.model.cls_head.fault = None
    Predictor.from_checkpoint(checkpoint := train(cfg)).stream()
    with pytest.raises(UserError, match="state that changes its shape"):
        export_onnx(checkpoint, "model.onnx")
    assert not Path("model.onnx").exists()
    (predictor := Predictor.from_checkpoint(checkpoint)).head.fault = "peeks"
    with pytest.raises(UserError, match="claims to be causal"):
        predictor.stream()


def test_the_manuals_gru_joins_the_phase_table_streams_and_exports(phase_phantom, monkeypatch):
    page = (REPO / "docs/extending.md").read_text(encoding="utf-8")
    for text, name in re.findall(r"```python\n(# (gru\w*\.py)\n.*?)```", page, re.S):
        Path(name).write_text(text.replace('"configs/', f'"{REPO}/configs/'))
    assert len(Path("gru_head.py").read_text().splitlines()) < 40
    monkeypatch.syspath_prepend(Path.cwd())
    for registry, name in ((MODELS.module_dict, "GRUHead"), (sys.modules, "gru_head")):
        monkeypatch.delitem(registry, name, raising=False)
    options = phase_options(phase_phantom, "tecno") | {"methods.gru.train_cfg.max_epochs": 2}
    benchmark = Benchmark(["tecno", "gru.py"], ["phase_cholec80"], [0], options=options)
    assert list(run_benchmark(benchmark).tables["phase_cholec80"].rows)[1:] == ["TeCNO", "GRU"]

    (checkpoint,) = Path("work_dirs/stages").glob("gru-*/best.pth")
    predictor = Predictor.from_checkpoint(checkpoint)
    source = predictor.open(read_dataset("cholec80", phase_phantom)["video49"].images)
    expected, stream = predictor.predict(source).probabilities[:20], predictor.stream()
    streamed = [stream.push(frame).probabilities for frame in source.at(range(20))]
    np.testing.assert_allclose(streamed, expected, atol=1e-5)
    export_onnx(checkpoint, "gru.onnx")
    session, state = onnxruntime.InferenceSession("gru.onnx"), np.zeros((1, 1, 64), np.float32)
    frames = np.concatenate(list(predictor.clip_batches(source, np.arange(20))))
    for second, (frame, wanted) in enumerate(zip(frames, expected, strict=True)):
        inputs = {"frames": frame[None], "second": np.array([second]), "state_0": state}
        found, state = session.run(None, {i.name: inputs[i.name] for i in session.get_inputs()})
        np.testing.assert_allclose(found[0], wanted, atol=1e-4)
