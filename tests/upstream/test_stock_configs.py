"""Importing mmsurg leaves other people's configs as they were."""

from pathlib import Path

import mmengine.optim
import torch
from mmaction import registry
from mmengine import Registry

from mmsurg.upstream import mixed_precision
from tests.helpers import REPO, even_times, run, write_painted_video

CONFIG = """
default_scope = "mmaction"
model = dict(
    type="Recognizer3D",
    backbone=dict(type="ResNet3d", depth=18, pretrained2d=False, base_channels=2),
    cls_head=dict(type="I3DHead", in_channels=16, num_classes=2, average_clips="prob"),
    data_preprocessor=dict(type="ActionDataPreprocessor", mean=[9], std=[99], format_shape="NCTHW"),
)
pipeline = [
    dict(type="DecordInit"),
    dict(type="SampleFrames", clip_len=4),
    dict(type="DecordDecode"),
    dict(type="RandomCrop", size=32),
    dict(type="FormatShape", input_format="NCTHW"),
    dict(type="PackActionInputs"),
]
dataset = dict(type="VideoDataset", ann_file="list.txt", pipeline=pipeline)
train_dataloader = dict(batch_size=2, sampler=dict(type="DefaultSampler"), dataset=dataset)
val_dataloader, val_cfg, val_evaluator = train_dataloader, dict(), dict(type="AccMetric")
train_cfg = dict(by_epoch=True, max_epochs=2)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-2))
randomness = dict(seed=3)
"""
# Without mmsurg, mmaction2 runs only with find_loader put back and these two left out.
BARE = (
    "import pkgutil, sys, types, runpy, mmaction\n"
    "pkgutil.find_loader = lambda name: None\n"
    "for name in ('localizers', 'multimodal'):\n"
    "    sys.modules[f'mmaction.models.{name}'] = types.ModuleType(name)\n"
    "runpy.run_path(f'{mmaction.__path__[0]}/.mim/tools/train.py', run_name='__main__')\n"
    "assert 'mmsurg' not in sys.modules"
)


def test_a_stock_config_trains_to_the_same_bits_and_takes_our_metric():
    write_painted_video("a.mp4", even_times(25, 2))
    Path("list.txt").write_text("a.mp4 0\na.mp4 1\n" * 2)
    Path("stock.py").write_text(CONFIG)
    on_cpu = {"CUDA_VISIBLE_DEVICES": ""}
    run("-c", BARE, "stock.py", "--work-dir", "bare", env=on_cpu)
    ours = ["--work-dir", "ours", "--cfg-options", "val_evaluator.type=AnticipationMetric"]
    assert "anticipation/mAP" in run(REPO / "tools/train.py", "stock.py", *ours, env=on_cpu).stdout
    saved = [torch.load(f"{name}/epoch_2.pth", weights_only=False) for name in ("bare", "ours")]
    torch.testing.assert_close(*(own["state_dict"] for own in saved), rtol=0, atol=0)


def test_no_stock_name_is_taken_over_where_it_works(monkeypatch):
    hidden = {
        name
        for own in vars(registry).values()
        if isinstance(own, Registry) and own.parent is not None
        for name, part in own.module_dict.items()
        if part.__module__.startswith("mmsurg") and name in own.parent.module_dict
    }
    assert hidden == {"AmpOptimWrapper"}
    monkeypatch.setattr(mixed_precision, "get_device", lambda: "cuda")
    monkeypatch.setattr(mmengine.optim, "AmpOptimWrapper", lambda **options: ("stock", options))
    built = registry.OPTIM_WRAPPERS.build(dict(type="AmpOptimWrapper", loss_scale="dynamic"))
    assert built == ("stock", {"loss_scale": "dynamic"})
