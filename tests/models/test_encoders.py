"""Encoders by name."""

import pytest
import timm
import torch
from mmaction.registry import MODELS

from mmsurg import UserError
from mmsurg.apis import load_config
from mmsurg.config import resolve
from mmsurg.models.encoders import DEFAULT_ENCODER, ENCODERS, named_encoder
from tests.helpers import REPO

CAUSAL = REPO / "configs/hid_ssm/causal_cholec80.py"


@pytest.mark.parametrize("encoder", ENCODERS.values(), ids=ENCODERS)
def test_an_encoder_is_as_the_table_and_the_manual_say(encoder):
    with torch.device("meta"):
        model = MODELS.build({**encoder.backbone, "size": encoder.size})
    assert sum(p.numel() for p in model.parameters()) == encoder.parameters
    facts = f"| {encoder.parameters / 1e6:.0f} M | {encoder.licence} | {encoder.saw} |"
    lines = (REPO / "docs/encoders.md").read_text().splitlines()
    assert [line.endswith(facts) for line in lines if line.startswith(f"| `{encoder.name}`")] == [1]
    if encoder.backbone["pretrained"] is True:
        tag = timm.get_pretrained_cfg(encoder.backbone["model_name"])
        assert [*encoder.mean, *encoder.std] == pytest.approx([255 * x for x in tag.mean + tag.std])


def test_a_name_is_found_however_it_is_spelt():
    assert named_encoder("DINOv2-Small") is ENCODERS[DEFAULT_ENCODER]
    assert named_encoder("MoCo_v2").name == "mocov2"
    with pytest.raises(UserError, match=r"no encoder 'vit'.*dinov2_small.*surgenet_dino"):
        named_encoder("vit")


def test_one_option_reaches_the_model_and_its_stage(phase_phantom):
    data = {"data.root": str(phase_phantom), "data.split": "split.json"}
    endovit, cfg = ENCODERS["endovit"], load_config(CAUSAL, data)
    cfg.merge_from_dict({"encoder": "EndoViT"})  # As the stock tools do.
    cfg = resolve(cfg)
    assert cfg.to_dict() == resolve(load_config(CAUSAL, data | endovit.options())).to_dict()
    stage = cfg.stages.encoder.config.model
    assert stage.backbone == endovit.backbone and cfg.model.backbone.pretrained is None
    assert stage.data_preprocessor.mean == pytest.approx([88.332, 58.14, 56.814])


def test_a_users_own_settings_are_kept_and_a_second_choice_is_refused():
    own = {"model.backbone.pretrained": "w.pth", "data.size": 448, "encoder": "surgenetxl"}
    cfg = load_config(CAUSAL, own | {"model.data_preprocessor.mean": [1, 2, 3]})
    assert cfg.model.backbone == {**ENCODERS["surgenetxl"].backbone, "pretrained": "w.pth"}
    assert (cfg.data.size, cfg.model.data_preprocessor.mean) == (448, [1, 2, 3])
    with pytest.raises(UserError, match="has chosen test_vit"):
        load_config(CAUSAL, own | {"model.backbone.model_name": "test_vit"})

    task = REPO / "configs/sfpbench/rsd_cholect50.py"
    cfg = load_config(task, {"method": "timm", "encoder": "mocov2"})
    assert cfg.model.backbone == {**ENCODERS["mocov2"].backbone, "type": "TimmClipBackbone"}
    assert cfg.saw_unlabelled == {"cholec80": [*range(1, 41)]}
    for method, message in (("dino", "has chosen https"), ("surgfutr_s", "backbone is not")):
        with pytest.raises(UserError, match=message):
            load_config(task, {"method": method, "encoder": "mocov2"})


def prefixed(prefix, tensors):
    return {prefix + key: value for key, value in tensors.items()}


def with_head(tensors):
    return prefixed("backbone.", tensors) | {"head.mlp.0.weight": torch.ones(2, 2)}


def zeros(tensors):
    return {key: 0 * value for key, value in tensors.items()}


# The other surgical encoders' layouts are tested with SFPBench's methods.
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("surgenet_dino", dict),
        ("pl_stitch", lambda own: {"model": zeros(own), "teacher": with_head(own)}),
        (
            "pl_stitch",
            lambda own: {
                "model": prefixed("teacher.", with_head(own))
                | prefixed("student.", with_head(zeros(own)))
            },
        ),
    ],
)
def test_an_encoder_equals_a_file_of_its_makers_layout(name, layout):
    settings, smaller = ENCODERS[name].backbone, {"depth": 1, "embed_dim": 24}
    original = timm.create_model(settings["model_name"], num_classes=0, **smaller)
    torch.save(layout(original.state_dict()), "w.pth")
    encoder = MODELS.build({**settings, **smaller, "pretrained": "w.pth"})
    encoder.init_weights()
    frames = torch.randn(1, 3, 224, 224)
    torch.testing.assert_close(encoder(frames), original.forward_features(frames)[:, 0])
