import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch

from mmsurg import UserError
from mmsurg.apis import evaluate, train
from mmsurg.engine import Checkpoint
from mmsurg.files import file_digest
from mmsurg.sources import read_dataset
from tests.helpers import cut_off, tiny_config


def with_record(source, change):
    contents = torch.load(source)
    record = json.loads(contents["meta"]["mmsurg"])
    change(record)
    contents["meta"]["mmsurg"] = json.dumps(record)
    torch.save(contents, "changed.pth")
    return "changed.pth"


def test_the_record_describes_the_model_and_its_data(phantom, trained):
    record, surgeries = Checkpoint.read(trained.student).record, read_dataset("cholect50", phantom)
    assert record["format"] == 4
    assert record["task"]["classes"][:2] == ["grasp", "retract"]
    assert record["preprocessing"]["size"] == 32
    assert record["sampling"] == {"video": {"videos": 2, "offsets": [0, 0.64, 1.28, 1.92]}}
    assert set(record["trained_on"]) == {surgeries[key].digest for key in ("VID01", "VID02")}
    assert record["chosen_on"] == [surgeries["VID08"].digest]
    assert record["stages"] == {"teacher": file_digest(trained.teacher)}


@pytest.mark.parametrize("name", ["best.pth", "epoch_1.pth"])
def test_it_is_plain_data_with_no_path_and_no_video_name(phantom, trained, name):
    path = train(tiny_config(phantom, "s", {"model.backbone.pretrained": str(trained.teacher)}))
    torch.load(path.with_name(name), weights_only=True)
    with zipfile.ZipFile(path.with_name(name)) as archive:
        text = b"".join(archive.read(n) for n in archive.namelist() if n.endswith(".pkl"))
    assert b"trained_on" in text
    for secret in (str(phantom.parents[1]), "work_dirs", "VID0", "video0", ".pth"):
        assert secret.encode() not in text


@pytest.mark.parametrize(
    "option", ["stages.teacher.checkpoint", "model.backbone.pretrained", "load_from"]
)
def test_it_lists_the_videos_that_its_ancestors_trained_on(phantom, trained, option):
    parent = trained.student if option == "load_from" else trained.teacher
    cfg = tiny_config(phantom, options={option: str(parent)})
    cfg.data.split = {"train": [1], "val": [8]}
    inherited = Checkpoint.read(train(cfg)).record["trained_on"]
    assert inherited == Checkpoint.read(parent).record["trained_on"] and len(inherited) == 2


@pytest.mark.parametrize(("video", "use"), [("VID01", "trained on"), ("VID08", "chosen on")])
def test_videos_that_shaped_the_weights_are_not_scored_as_test(phantom, trained, video, use):
    cfg = tiny_config(phantom)
    cfg.data.split = {"test": [video]}
    with pytest.raises(UserError, match=f"{use} {video}"):
        evaluate(cfg, trained.student)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("ts", {"data.num_frames": 8}, "--cfg-options data.num_frames=4$"),
        ("ts", {"model.neck.num_clusters": 9}, "--cfg-options model.neck.num_clusters=4$"),
        ("ts", {"model.backbone.num_heads": 1}, "model.backbone.num_heads=2$"),
        ("s", {}, "holds a SurgFUTRStudent"),
    ],
)
def test_testing_with_other_settings_names_the_option(phantom, trained, method, options, message):
    with pytest.raises(UserError, match=rf"best\.pth.*{message}"):
        evaluate(tiny_config(phantom, method, options), trained.student)


def test_training_only_settings_may_differ_in_testing(phantom, trained):
    ablated = tiny_config(phantom, options={"model.loss_weights.features": 0})
    assert evaluate(ablated, trained.student) == evaluate(tiny_config(phantom), trained.student)


@pytest.mark.parametrize(
    "call",
    [
        {"type": "os.makedirs", "name": "ran"},
        {"type": "planted"},
        {"type": "FBOHead", "lfb_cfg": {"lfb_prefix_path": "."}, "fbo_cfg": {}},
        {"type": "ResNet", "depth": 18, "norm_cfg": {"type": "planted"}},
        {"type": "ResNet", "depth": 18, "_scope_": "planted"},
        {"type": "TimmImageEncoder", "model_name": "test_vit", "checkpoint_path": "planted.py"},
        {"type": "TimmImageEncoder", "model_name": "hf-hub:someone/model"},
    ],
)
def test_a_file_cannot_name_arbitrary_code(trained, call, monkeypatch):
    Path("planted.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(Path.cwd())
    path = with_record(trained.student, lambda record: record["model"].update(backbone=call))
    with pytest.raises(UserError, match=r"not a registered name|is not taken|timm has no"):
        Checkpoint.read(path).build_model()
    assert not Path("ran").exists()


def test_a_newer_format_and_a_cut_file_are_refused(trained):
    with pytest.raises(UserError, match="Upgrade mmsurg"):
        Checkpoint.read(with_record(trained.student, lambda record: record.update(format=99)))
    cut_off(Path(shutil.copy(trained.student, "cut.pth")))
    with pytest.raises(UserError, match=r"cut\.pth.*cut off"):
        Checkpoint.read("cut.pth")


def test_a_format_1_file_still_opens_and_predicts_as_it_did():
    """The file is a tiny student trained on a phantom. It must never be made again."""
    saved = Checkpoint.read(Path(__file__).with_name("format_1.pth"))
    clips = torch.arange(3 * 4 * 32 * 32.0).sqrt().sin().view(1, 1, 3, 4, 32, 32)
    assert saved.record["format"] == 1
    assert saved.build_model()(clips)[0, 0].tolist() == pytest.approx(
        [-0.22238, 0.07695, 0.43768, -0.46169], abs=1e-4
    )
