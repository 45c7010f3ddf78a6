"""A run's identity follows all that its result depends on, and nothing else."""

import copy
import importlib
import os
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine import Config

from mmsurg import UserError
from mmsurg.apis import compare, evaluate, load_config, train
from mmsurg.config import resolve, run_identity
from mmsurg.config.identity import NO_EFFECT, DataDigests
from mmsurg.phantom import write_phantom
from mmsurg.sources import read_dataset
from tests.helpers import REPO, assert_same_weights, phase_config, tiny_config


def leaves(settings, path=()):
    items = settings.items() if isinstance(settings, dict) else enumerate(settings)
    for key, value in items:
        if isinstance(value, dict | list | tuple) and value:
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key)


def with_change(settings, path):
    if not path:
        return {"x": 1} if settings == {} else f"{settings}x"
    changed = dict(settings) if isinstance(settings, dict) else list(settings)
    changed[path[0]] = with_change(settings[path[0]], path[1:])
    return changed


class FixedData(DataDigests):
    """A changed setting may name no data. What the contents change is tested further down."""

    def of(self, cfg, loop):
        return loop


@pytest.mark.parametrize("name", ["sfpbench/rsd_cholect50", "forecast/cholect50"])
def test_every_leaf_changes_the_identity_unless_it_is_on_the_list(name):
    settings = resolve(load_config(REPO / f"configs/{name}.py", {"data.root": "."})).to_dict()

    def keys(settings):
        return [run_identity(Config(settings), FixedData(), testing=t).key for t in (False, True)]

    (trained, tested), seen = keys(settings), set()
    for path in leaves(settings):
        if path[-1] == "stages":
            continue
        # A stage's settings count as they would for a run of their own.
        dotted = ".".join(map(str, path)).rpartition(".config.")[2]
        is_listed = any(fnmatch(dotted, p) or fnmatch(dotted, f"{p}.*") for p in NO_EFFECT)
        is_for_tests = dotted.startswith("test_")
        now_trained, now_tested = keys(with_change(settings, path))
        assert (now_trained == trained) == (is_listed or is_for_tests), path
        assert (now_tested == tested) == (is_listed or (is_for_tests and "stages" in path)), path
        seen.add(is_listed)
    assert seen == {False, True} and len(NO_EFFECT) < 25


@pytest.fixture
def custom():
    write_phantom("custom", "root", videos=4, seconds=20, height=16, mp4=False)
    return phase_config("root", dataset="custom")


def identity(cfg, **options):
    cfg = copy.deepcopy(cfg)
    cfg.merge_from_dict(options)
    return run_identity(resolve(cfg))


def replace_in(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def test_data_counts_by_its_contents_and_not_by_its_place(custom):
    keys = [identity(custom).key]
    assert identity(custom, **{"data.root": shutil.copytree("root", "moved")}).key == keys[0]
    keys.append(identity(custom, **{"train_dataloader.dataset.split": {"train": "case01"}}).key)

    # The same size and date, and a picture that the file's digest in a checkpoint skips.
    (picture := sorted(Path("root/frames/case01").iterdir())[0]).rename("first.png")
    for channels in ([0, 1, 2], [2, 1, 0]):
        cv2.imwrite(str(picture.with_suffix(".bmp")), cv2.imread("first.png")[..., channels])
        os.utime(picture.with_suffix(".bmp"), (0, 0))
        keys.append(identity(custom).key)

    for file in ("root/classes.txt", *Path("root/labels").glob("*.csv")):
        Path(file).write_text(Path(file).read_text().replace("Preparation", "Access"))
    keys.append(identity(custom).key)
    replace_in("root/labels/case02.csv", "Access", "ClippingCutting")
    keys.append(identity(custom).key)
    assert len(set(keys)) == len(keys)


def test_first_weights_count_by_their_contents(custom):
    keys = []
    for name, value in (("weights", 0), ("moved.pth", 0), ("weights", 1)):
        torch.save({"w": torch.tensor(value)}, "saved")
        keys.append(
            identity(custom, **{"model.backbone.pretrained": shutil.move("saved", name)}).key
        )
    assert keys[0] == keys[1] != keys[2]


def test_editing_a_module_or_one_that_it_imports_gives_a_new_identity(custom, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("edited_sizes.py").write_text("WIDTH = 8\n")
    Path("edited_head.py").write_text(
        "from edited_sizes import WIDTH\nfrom mmaction.registry import MODELS\n"
        "from mmsurg.models import TeCNOHead\n"
        "@MODELS.register_module(force=True)\nclass EditedHead(TeCNOHead):\n    pass\n"
        "def later():\n    import edited_lazily\n"
    )
    Path("edited_lazily.py").write_text("")
    importlib.import_module("edited_head")
    custom.model.cls_head = {"type": "EditedHead"}
    found = [identity(custom)]
    for file, old, new in (("edited_head.py", "pass", "x = 1"), ("edited_sizes.py", "8", "9")):
        replace_in(file, old, new)
        with pytest.warns(UserWarning, match="edited after its import"):
            assert identity(custom) == found[-1]
        importlib.reload(sys.modules[Path(file).stem])
        found.append(identity(custom))
    Path("edited_lazily.py").write_text("x = 1")
    found.append(identity(custom))
    assert len({each.key for each in found}) == 4
    assert len({each.parts["stages.encoder"] for each in found}) == 1


def test_only_runs_that_differ_in_their_seed_alone_are_pooled(custom):
    for folder, noise in (("a", 0), ("b", 1)):
        Path(folder).mkdir()
        for video_id, surgery in read_dataset("custom", "root").items():
            rows = np.random.default_rng(noise).normal(size=(surgery.seconds, 4))
            np.save(f"{folder}/{video_id}.npy", rows)
    for name, seed, features in (("one/0", 0, "a"), ("one/1", 1, "a"), ("two/2", 2, "b")):
        options = {"randomness.seed": seed, "data.features": features, "work_dir": f"runs/{name}"}
        cfg = phase_config("root", options=options, dataset="custom")
        evaluate(cfg, train(cfg))
    assert "Seeds: 2 of runs/one, 1 of" in compare(["runs/one", "runs/two"]).notes[2]
    with pytest.raises(UserError, match="several models"):
        compare(["runs", "runs/one"])

    recipe = identity(custom).recipe
    assert identity(custom, **{"randomness.seed": 1}).recipe == recipe
    given = ({"stages.encoder.checkpoint": f"runs/one/{seed}/best.pth"} for seed in (0, 1))
    assert len({recipe, *(identity(custom, **options).recipe for options in given)}) == 3


@pytest.mark.parametrize("family", ["surgfutr", "hid_ssm"])
def test_the_dumped_config_trains_to_the_same_weights(family, phantom, phase_phantom):
    cfg = tiny_config(phantom) if family == "surgfutr" else phase_config(phase_phantom)
    first = train(cfg)
    evaluate(cfg, first)
    cfg.resume = True
    train(cfg)
    (dumped,) = first.parent.glob("*.py")
    assert "_base_" not in dumped.read_text() and "hand_down" not in dumped.read_text()
    shutil.move("work_dirs/stages", "earlier_stages")
    again = train(load_config(dumped, {"work_dir": "again"}))
    assert_same_weights(again, first)
    assert os.listdir("work_dirs/stages") == os.listdir("earlier_stages")
    for option in ("data.size", f"stages.{next(iter(cfg.stages))}.options.train_cfg.max_epochs"):
        with pytest.raises(UserError, match="is resolved"):
            train(load_config(dumped, {option: 64}))
