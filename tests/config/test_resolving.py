import json
import re
from argparse import Namespace
from pathlib import Path

import pytest
import timm
import torch
from mmaction.registry import MODELS
from mmengine import Config
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmsurg import UserError
from mmsurg.apis import evaluate, extract, load_config, train
from mmsurg.config import resolve
from mmsurg.config.methods import with_method
from mmsurg.engine import Checkpoint
from mmsurg.stages import launcher
from tests.helpers import REPO, TINY_SWIN, phase_config, tiny_config, weights

IMAGENET = [123.675, 116.28, 103.53]


def resolved(name, **options):
    return resolve(load_config(REPO / f"configs/{name}.py", {"data.root": "."} | options))


@pytest.mark.parametrize("epochs", [None, 39, 40])
def test_an_option_wins_over_the_method_even_at_the_tasks_own_value(epochs, monkeypatch):
    Path("mine.py").write_text(
        f'_base_ = "{REPO}/configs/_base_/methods/timm.py"\ntrain_cfg = dict(max_epochs=7)\n'
    )
    task = REPO / "configs/sfpbench/rsd_cholect50.py"
    options = {"method": "mine.py"} | ({"train_cfg.max_epochs": epochs} if epochs else {})
    assert load_config(task, options).train_cfg.max_epochs == (epochs or 7)

    # As train.py hands it over.
    (cfg := Config.fromfile(task)).merge_from_dict(options)
    arguments = Namespace(cfg_options=options, work_dir=None)
    monkeypatch.setattr(launcher, "stock_arguments", lambda: arguments)
    monkeypatch.setattr(launcher, "report_errors", lambda: None)
    assert launcher.SurgRunner(cfg).cfg.train_cfg.max_epochs == (epochs or 7)


def test_a_method_replaces_what_it_likes_and_an_option_replaces_that():
    Path("mine.py").write_text(
        f'_base_ = "{REPO}/configs/_base_/methods/timm.py"\n'
        'custom_imports = dict(imports=["json"])\n'
        'optim_wrapper = dict(optimizer=dict(_delete_=True, type="SGD", lr=0.1), clip_grad=None)\n'
        'param_scheduler = [dict(type="ConstantLR")]\ntrain_dataloader = dict(batch_size=2)\n'
    )
    cfg = resolved("sfpbench/rsd_cholect50", method="mine.py")
    assert cfg.optim_wrapper.optimizer == {"type": "SGD", "lr": 0.1}
    assert (cfg.optim_wrapper.clip_grad, cfg.param_scheduler) == (None, [{"type": "ConstantLR"}])
    assert cfg.custom_imports.imports == ["mmsurg", "json"] and cfg.train_dataloader.batch_size == 2
    options = {"train_dataloader.global_batch_size": 16, "model.data_preprocessor.mean": [9] * 3}
    cfg = resolved("sfpbench/rsd_cholect50", method="mine.py", **options)
    assert cfg.train_dataloader.batch_size == 16
    assert cfg.model.data_preprocessor.std == pytest.approx([58.395, 57.12, 57.375])


def test_every_stage_on_the_same_dataset_gets_its_folder_and_split():
    cfg = resolved("forecast/state_cholect50", **{"data.split": "fold2"})
    student = cfg.stages.encoder.config
    for stage in (student, student.stages.teacher.config):
        dataset = stage.train_dataloader.dataset
        assert (dataset.root, dataset.split) == (".", "fold2")
    one_dataset = {"train_dataloader.dataset.split": {"train": [1]}}
    encoder = resolved("hid_ssm/causal_cholec80", **one_dataset).stages.encoder.config
    assert encoder.train_dataloader.dataset.split == {"train": [1]}


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("data.size", "abc", "data.size must be int, not 'abc'"),
        ("data.size", 32.5, "data.size must be int"),
        ("data", "abc", "data must be"),
        ("stages.encoder", None, "stages.encoder must be a dict.*stages=None"),
        ("stages.encoder.options.train_cfg.max_epochs", "ten", "train_cfg.max_epochs must be"),
        ("train_cfg.max_epochs", None, "train_cfg.max_epochs must be"),
        ("optim_wrapper.optimizer.lr", "1e-4x", "optimizer.lr must be"),
        ("model.cls_head.causal", "no", "model.cls_head.causal must be bool"),
        ("model.cls_head", "TeCNOHead", "model.cls_head must be"),
        ("model.backbone.with_cp", "yes", "with_cp must be bool"),
        ("train_dataloader.batch_size", "two", "batch_size must be int"),
        ("train_dataloader.global_batch_size", 0, "global_batch_size must be at least 1"),
        ("train_cfg.max_epochs", 1.5, "max_epochs must be int"),
        ("train_cfg.val_interval", 0, "val_interval must be at least 1"),
        ("optim_wrapper.optimizer.lr", -1, "lr must be at least 0"),
        ("optim_wrapper.clip_grad", 1.0, "clip_grad must be dict"),
        ("stages.encoder.options", "abc", "options must be dict"),
        ("stages.encoder.hand_down", "data", "hand_down must be list"),
        ("train_cfg", None, "train_cfg must be dict"),
        ("model.backbone", None, "no backbone"),
        ("model.size", 64, "model.size follows from the data"),
        ("model.freeze_backbone", False, "freeze_backbone follows from the data"),
        ("model.data_preprocessor.mean", [1, 2], "mean must be tuple"),
        ("train_dataloader.num_workers", "all", "num_workers must be"),
        ("randomness.seed", "x", "randomness.seed must be"),
    ],
)
def test_a_wrong_type_is_named(option, value, message):
    with pytest.raises(UserError, match=message):
        resolved("hid_ssm/causal_cholec80", **{option: value})


def test_the_global_batch_is_the_papers_unless_a_batch_size_is_given():
    cfg = resolved("surgfutr/ts_cholect50")
    teacher = cfg.stages.teacher.config
    assert (cfg.train_dataloader.batch_size, teacher.train_dataloader.batch_size) == (16, 32)
    given = resolved("surgfutr/ts_cholect50", **{"train_dataloader.batch_size": 3})
    assert given.train_dataloader.batch_size == 3


@pytest.mark.parametrize(
    ("name", "mean", "size"),
    [("vit_tiny_patch16_224.augreg_in21k", [127.5] * 3, 224), ("resnet18.a3_in1k", IMAGENET, 160)],
)
def test_an_encoder_brings_its_own_normalisation_and_size(name, mean, size):
    options = {"model.backbone.model_name": name, "data.size": None}
    cfg = resolved("hid_ssm/causal_cholec80", **options)
    for each in (cfg, cfg.stages.encoder.config):
        assert each.model.data_preprocessor.mean == pytest.approx(mean)
        assert each.model.size == each.train_dataloader.dataset.size == size


def test_a_files_normalisation_is_stated_or_follows_from_its_name():
    def mean(method, **options):
        cfg = resolved("sfpbench/rsd_cholect50", method=method, **options)
        return cfg.model.data_preprocessor.mean

    assert mean("endovit") == pytest.approx([88.332, 58.14, 56.814])
    assert all(mean(name) == pytest.approx(IMAGENET) for name in ("dino", "mocov2", "surgenetxl"))
    untagged = {"model.backbone": {"model_name": "vit_base_patch16_224", "pretrained": "w.pth"}}
    with pytest.raises(UserError, match="differ in their normalisation"):
        mean("timm", **untagged)


@pytest.mark.parametrize("name", ["deit_tiny_distilled_patch16_224", "levit_128s", "repvit_m0_9"])
def test_a_model_with_two_classifiers_loads_its_own_weights(name):
    saved = timm.create_model(name).state_dict()
    torch.save(saved, "w.pth")
    encoder = MODELS.build(dict(type="TimmImageEncoder", model_name=name, pretrained="w.pth"))
    encoder.init_weights()
    assert all(torch.equal(value, saved[key]) for key, value in encoder.model.state_dict().items())


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_a_whole_dino_checkpoint_gives_its_teachers_backbone(name):
    def wrapped(prefix):
        model = timm.create_model(name, num_classes=0, **size)
        head = {"head.mlp.0.weight": torch.ones(1), "head.last_layer.weight_g": torch.ones(1)}
        both = {f"backbone.{key}": value for key, value in model.state_dict().items()} | head
        return model, {prefix + key: value for key, value in both.items()}

    size = {"img_size": 224} if "vit" in name else {}
    (_, student), (model, teacher) = wrapped("module."), wrapped("")
    arguments = {"args": Namespace(arch=name)}
    torch.save({"student": student, "teacher": teacher, "epoch": 3, **arguments}, "dino.pth")
    encoder = MODELS.build(dict(type="TimmImageEncoder", model_name=name, pretrained="dino.pth"))
    encoder.init_weights()
    torch.testing.assert_close(encoder.model.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("how", ["config", "option"])
def test_without_stages_the_encoder_is_the_pretrained_one_and_stays_so(phase_phantom, how):
    name = "swin_tiny_patch4_window7_224"
    pretrained = timm.create_model(name, img_size=32, num_classes=0, **TINY_SWIN).state_dict()
    save_file(pretrained, "w.safetensors")
    options = {"model.backbone.pretrained": "w.safetensors"}
    cfg = phase_config(phase_phantom, "frozen" if how == "config" else "causal", options)
    if how == "option":
        cfg.stages = None
    trained = weights(checkpoint := train(cfg))
    assert all(torch.equal(trained[f"backbone.model.{k}"], v) for k, v in pretrained.items())
    assert not Path("work_dirs/stages").exists() and "phase/accuracy" in evaluate(cfg, checkpoint)
    assert Checkpoint.read(checkpoint).record["stages"] == {}
    cfg.work_dir = "untrained"
    about = json.loads((extract(cfg) / "features.json").read_text())
    assert about["trained_on"] == [] and not list(Path("untrained").rglob("*.pth"))


def test_a_short_summary_precedes_training_and_stages_log_to_the_same_board(phantom, capsys):
    backends = [{"type": "LocalVisBackend"}, {"type": "TensorboardVisBackend"}]
    folder = train(tiny_config(phantom, options={"visualizer.vis_backends": backends})).parent
    before = capsys.readouterr().out.partition("Epoch(train)")[0]
    assert len(before.splitlines()) < 35
    facts = ("train: 16 clips", "device:", "precision:", "M parameters", "batch: 4", "stages: te")
    assert all(fact in before for fact in facts)
    (log,) = folder.glob("*/*.log")
    assert re.search("global batch.*System environment.*optim_wrapper", log.read_text(), re.S)

    board = EventAccumulator(str(log.parent / "vis_data")).Reload()
    assert {"loss", "teacher/loss", "teacher/state_change/mAP"} <= {*board.Tags()["scalars"]}
    local = (log.parent / "vis_data/scalars.json").read_text().splitlines()
    assert not [key for line in local for key in json.loads(line) if "teacher" in key]


def test_a_split_set_in_python_replaces_the_file_that_a_task_config_names():
    task = REPO / "configs/sfpbench/rsd_cholect50.py"
    Path("task.py").write_text(f"_base_ = {str(task)!r}\ndata = dict(split='split.json')\n")
    cfg, split = Config.fromfile("task.py"), {"train": ["VID01"], "val": ["VID02"]}
    cfg.data.split = split
    assert with_method(cfg).data.split == split
