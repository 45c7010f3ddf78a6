from functools import cache
from types import SimpleNamespace

import pytest
import torch

from mmsurg.apis import load_config, train
from mmsurg.phantom import write_phantom
from tests.engine.test_sfpbench_runs import SMALL, VIT, method_options
from tests.helpers import REPO, TINY_HEAD, phase_options, tiny_options

SPLITS = {"cholect50": "VID06", "multibypass140": "BBP02", "cholec80": "video49"}


def forecaster_on_state(root):
    student = {
        **{f"backbone.{key}": value for key, value in VIT.items()},
        "neck.num_clusters": 2,
        "predictor.hidden_channels": 8,
        "cls_head.embed_dims": 8,
        "cls_head.readout.head_channels": 4,
    }
    return {
        "data.size": 32,
        "model.backbone.num_frames": 4,
        "train_cfg.max_epochs": 1,
        **{f"model.cls_head.{key}": value for key, value in TINY_HEAD.items()},
        **{f"model.backbone.student.{key}": value for key, value in student.items()},
        **{f"stages.encoder.options.model.{key}": value for key, value in student.items()},
        "stages.encoder.options.train_cfg.max_epochs": 1,
        "stages.encoder.options.stages.teacher.options.train_cfg.max_epochs": 1,
    }


def decoded(root):
    """Its decoder is tuned on the validation video."""
    return {
        "data.name": "cholec80",
        "data.size": 32,
        "model.backbone.model_name": "test_vit",
        "model.backbone.pretrained": None,
        "model.cls_head.causal": True,
        "model.cls_head.heads.hid_ssm.stride": 3,
        "model.cls_head.heads.hid_ssm.head.global_layers": 0,
        "train_cfg.max_epochs": 1,
    }


def task(method, **options):
    return lambda root: SMALL | method_options(method) | {"method": method} | options


PUBLISHED = {"data.protocol": "published"}
# Each kind of model: its config, its dataset, and what makes it tiny.
KINDS = {
    "causal": ("hid_ssm/causal_cholec80", "cholec80", phase_options),
    "contextual": ("hid_ssm/contextual_cholec80", "cholec80", phase_options),
    "decoded": ("fit/frozen_custom", "cholec80", decoded),
    "tecno": ("hid_ssm/tecno_cholec80", "cholec80", lambda root: phase_options(root, "tecno")),
    "forecaster": ("forecast/multibypass140", "multibypass140", phase_options),
    "on_state": ("forecast/state_cholect50", "cholect50", forecaster_on_state),
    "student": ("surgfutr/ts_cholect50", "cholect50", tiny_options),
    "lite": ("surgfutr/lite_cholect50", "cholect50", lambda root: tiny_options(root, "lite")),
    "teacher": ("surgfutr/teacher_cholect50", "cholect50", lambda r: tiny_options(r, "teacher")),
    "rsd": ("sfpbench/rsd_cholect50", "cholect50", task("surgfutr_ts")),
    "transition": (
        "sfpbench/step_transition_multibypass140_bern",
        "multibypass140",
        task("videomae_random"),
    ),
    "triplet": ("sfpbench/triplet_cholect50", "cholect50", task("videomae_random")),
    "told": ("sfpbench/triplet_cholect50", "cholect50", task("videomae_random", **PUBLISHED)),
}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Gives a trained model of a kind, with its config and a test video."""
    folder = tmp_path_factory.mktemp("models")

    @cache
    def get(kind):
        file, dataset, options = KINDS[kind]
        videos, seconds = {"cholect50": (4, 150), "multibypass140": (6, 60)}.get(dataset, (4, 40))
        write_phantom(dataset, root := folder / dataset, videos=videos, seconds=seconds, height=16)
        places = {"data.root": str(root), "stages_dir": str(folder), "work_dir": str(folder / kind)}
        if kind == "on_state":
            places["stages.encoder.options.data.root"] = str(root)
        cfg = load_config(REPO / "configs" / f"{file}.py", options(root) | places)
        checkpoint = train(cfg)
        # A few steps leave a head nearly constant, and then any two paths would agree.
        contents = torch.load(checkpoint)
        for key, value in contents["state_dict"].items():
            if key.startswith("cls_head.linear"):
                value += torch.randn(value.shape) / value.shape[-1] ** 0.5
            if key == "cls_head.start" and kind == "rsd":
                value += 30
        torch.save(contents, checkpoint := checkpoint.with_name("shaken.pth"))
        video = next(root.rglob(f"{SPLITS[dataset].replace('VID', 'video')}.mp4"))
        return SimpleNamespace(checkpoint=checkpoint, cfg=cfg, video=video, id=SPLITS[dataset])

    return get
