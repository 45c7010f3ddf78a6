import math
import shutil
from pathlib import Path

import pytest
import torch
from mmaction.registry import HOOKS
from mmengine.hooks import Hook

from mmsurg import UserError
from mmsurg.apis import evaluate, load_config, train
from mmsurg.engine import WarmupCosineLR, hooks
from mmsurg.media import CachedFrames, ImageFolder
from mmsurg.sources import read_dataset
from mmsurg.tasks import state_change_times
from tests.helpers import (
    REPO,
    assert_fits_its_training_clips,
    assert_same_weights,
    cut_off,
    needs_cuda,
    tiny_config,
    tiny_options,
    weights,
)

CONFIGS = [
    *sorted(REPO.glob("configs/surgfutr/*_cholect50.py")),
    REPO / "configs/demo/ts_cholect50.py",
]


class Killed(Exception):
    pass


@HOOKS.register_module(force=True)
class KillHook(Hook):
    def __init__(self, place, epoch):
        def kill(runner, **_):
            if runner.epoch == epoch and Path("flag").exists():
                raise Killed

        setattr(self, place, kill)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_shipped_config_trains_and_tests(phantom, path):
    cfg = load_config(path, tiny_options(phantom, path.stem.split("_")[0]))
    checkpoint = assert_fits_its_training_clips(cfg)
    assert checkpoint == Path("work_dirs", path.parent.name, path.stem, "best.pth").absolute()


@pytest.mark.parametrize("method", ["ts", "lite"])
@pytest.mark.parametrize("place", ["after_train_iter", "after_val_iter"])
def test_a_killed_and_resumed_run_equals_an_unbroken_one(phantom, method, place):
    if torch.cuda.is_available():
        pytest.skip("GPU sums are not repeatable to the bit")

    def run(work_dir, **options):
        options["custom_hooks"] = [dict(type="KillHook", place=place, epoch=2)]
        return train(tiny_config(phantom, method, {"work_dir": work_dir, **options}, epochs=3))

    run("whole", randomness={"seed": 5})
    Path("flag").touch()
    with pytest.raises(Killed):
        run("broken", randomness={"seed": 5})
    Path("flag").unlink()
    run("broken", resume=True, **{"train_dataloader.num_workers": 0})
    for name in ("epoch_3.pth", "best.pth"):
        assert_same_weights(f"whole/{name}", f"broken/{name}")


def test_without_the_step_seed_a_resumed_run_drifts(phantom, monkeypatch):
    monkeypatch.setattr(hooks, "StepSeedHook", Hook)
    keep_all = {"default_hooks.checkpoint.max_keep_ckpts": -1, "model.backbone.drop_path_rate": 0.5}
    train(tiny_config(phantom, "s", {"work_dir": "whole", **keep_all}, epochs=2))
    resume = {"work_dir": "resumed", "resume": True, "load_from": "whole/epoch_1.pth"}
    train(tiny_config(phantom, "s", resume | keep_all, epochs=2))
    with pytest.raises(AssertionError):
        assert_same_weights("whole/epoch_2.pth", "resumed/epoch_2.pth")


def test_a_run_resumed_with_another_batch_size_finishes_its_schedule(phantom):
    train(tiny_config(phantom, "s", {"train_dataloader.batch_size": 8}))
    longer = {"resume": True, "train_dataloader.batch_size": 1}
    last = train(tiny_config(phantom, "s", longer, epochs=2)).with_name("epoch_2.pth")
    assert torch.load(last)["optimizer"]["param_groups"][0]["lr"] < 2e-6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"randomness.seed": 1}, "--seed 0"),
        ({"data.clip_sampler.window": 2}, "change to .*clip_sampler.window"),
    ],
)
def test_a_run_is_not_resumed_as_another_one(phantom, change, message):
    train(tiny_config(phantom, "s"))
    with pytest.raises(UserError, match=message):
        train(tiny_config(phantom, "s", {"resume": True} | change, epochs=2))


def test_a_run_without_validation_videos_gives_its_last_epoch(phantom):
    cfg = tiny_config(
        phantom, options=dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"])
    )
    cfg.data.split = {"train": [1, 2, 8]}
    cfg.stages.teacher.options.val_dataloader = {"batch_size": 2}
    assert train(cfg).name == "epoch_1.pth"


def test_stock_hooks_still_work(phantom):
    cfg = tiny_config(phantom, "s", {"custom_hooks": [dict(type="EMAHook", momentum=0.2)]})
    cfg.default_hooks.checkpoint = dict(type="CheckpointHook", interval=1)
    assert "ema_state_dict" in torch.load(assert_fits_its_training_clips(cfg))


def test_a_second_run_in_a_folder_loses_nothing(phantom):
    first = train(tiny_config(phantom, "s"))
    kept = first.read_bytes()
    assert train(tiny_config(phantom, "s", {"randomness.seed": 1})).read_bytes() != kept
    assert [file.read_bytes() for file in first.parent.glob("earlier_*/best.pth")] == [kept]


def test_the_best_checkpoint_is_the_one_with_the_best_validation_score(phantom):
    options = {"default_hooks.checkpoint.max_keep_ckpts": -1, "optim_wrapper.optimizer.lr": 0.02}
    best = train(tiny_config(phantom, "baseline", options, epochs=4))
    on_val = tiny_config(phantom, "baseline", {"test_dataloader.dataset.subset": "val"})
    epochs = [best.with_name(f"epoch_{number}.pth") for number in (4, 3, 2, 1)]
    assert_same_weights(best, max(epochs, key=lambda p: evaluate(on_val, p)["state_change/mAP"]))


def test_initial_weights_equal_their_file_at_the_first_step(phantom, trained):
    options = {"model.backbone.pretrained": str(trained.teacher), "optim_wrapper.optimizer.lr": 0.0}
    result, source = weights(train(tiny_config(phantom, "lite", options))), weights(trained.teacher)
    for key in (key for key in source if key.startswith("backbone.")):
        assert torch.equal(result[key], source[key])
        assert torch.equal(result[f"target_{key}"], source[key])


def test_testing_a_student_needs_no_teacher_and_reads_no_future_frame(
    phantom, trained, monkeypatch
):
    shown, decoded, at, scan = [], set(), CachedFrames.at, ImageFolder.scan
    monkeypatch.setattr(CachedFrames, "at", lambda s, t: shown.append(t.tolist()) or at(s, t))
    monkeypatch.setattr(ImageFolder, "scan", lambda s, t: decoded.update(t) or scan(s, t))
    options = {"data.prefer": "images", "data.cache": "cold", "test_dataloader.num_workers": 0}
    evaluate(tiny_config(phantom, options=options), shutil.copy(trained.student, "alone.pth"))
    times = state_change_times(read_dataset("cholect50", phantom)["VID06"].labels["verb"])
    assert shown == [list(range(t - 4, t)) for t in times]
    assert decoded == {time for clip in shown for time in clip}
    assert not Path("work_dirs/stages").exists()


def test_a_model_trained_on_images_is_tested_on_images(phantom):
    on_images = tiny_config(phantom, "s", {"data.prefer": "images"})
    checkpoint = train(on_images)
    assert evaluate(tiny_config(phantom, "s"), checkpoint) == evaluate(on_images, checkpoint)


def remove_pictures(root):
    shutil.rmtree(root / "cholec80")
    shutil.rmtree(root / "videos" / "VID02")


def set_class_out_of_range(root):
    file = root / "labels" / "VID06.json"
    file.write_text(file.read_text().replace("[[-1, ", "[[100, ", 1))


def thin_out_images(root):
    shutil.rmtree(root / "cholec80")
    for file in sorted((root / "videos" / "VID08").iterdir())[::5]:
        file.unlink()


@pytest.mark.parametrize(
    ("damage", "options", "message"),
    [
        (shutil.rmtree, {}, "cholect50: no such dataset folder.*MMSURG_DATA"),
        (remove_pictures, {}, "videos/VID02: the pictures of VID02 are missing.*Restore"),
        (lambda root: cut_off(root / "cholec80/videos/video06.mp4"), {}, "video06.mp4.*again"),
        (set_class_out_of_range, {}, r'VID06.json, frame "0": triplet id 100.*Use 0 to 99'),
        (thin_out_images, {}, r"cholect50: the val split \(VID08\) has no clips.*data.split.val"),
        (None, {"data.split": "rdv"}, "labels: no label file for VID04, VID05.*Add the files"),
        (None, {"model.backbone.pretrained": "wrong.pth"}, "wrong.pth does not fit.*Give a file"),
        (None, {"load_from": "wrong.pth"}, "wrong.pth does not fit"),
        (None, {"load_from": "wrong.pth", "resume": True}, "wrong.pth holds no run to resume"),
        (None, {"stages.teacher.checkpoint": "wrong.pth"}, "wrong.pth was not saved by mmsurg"),
        (None, {"stages.teacher.checkpoint": "absent.pth"}, "absent.pth: no such checkpoint"),
        (None, {"stages.teacher.epochs": 3}, "stages.teacher has no setting epochs"),
        (None, {"model.neck.num_cluster": 3}, "SinkhornStateNeck.*'num_cluster'"),
        (None, {"stages.teacher.options.train_cfg.max_epoch": 3}, "'max_epoch'"),
        (None, {"stages.teacher.options.optim_wrapper.optimizer.type": "Adamw"}, "Adamw is not"),
        (
            None,
            {"data.track": "phase", "model.cls_head.num_classes": 10},
            "model.cls_head.num_classes=7",
        ),
    ],
)
def test_a_mistake_stops_the_run_before_any_training(own_phantom, damage, options, message):
    torch.save({"weight": torch.ones(1)}, "wrong.pth")
    if damage:
        damage(own_phantom)
    with pytest.raises(UserError, match=message):
        train(tiny_config(own_phantom, options=options))
    assert not list(Path("work_dirs").rglob("*.pth"))


def test_the_schedule_warms_up_and_then_follows_a_cosine():
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1e-4)
    schedule, rates = WarmupCosineLR(optimizer, end=400, by_epoch=False), []
    for _ in range(400):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
    cosine = [1e-6 + 99e-6 * (1 + math.cos(math.pi * step / 350)) / 2 for step in range(350)]
    assert rates == pytest.approx([*torch.linspace(1e-7, 1e-4, 51)[:50].tolist(), *cosine])


@needs_cuda
@pytest.mark.parametrize("dtype", [None, "float16"])
def test_training_and_resuming_on_a_gpu(phantom, dtype):
    options = {"optim_wrapper.dtype": dtype, "resume": True}
    train(tiny_config(phantom, options=options))
    checkpoint = train(tiny_config(phantom, options=options, epochs=2))
    assert all(tensor.is_cpu and tensor.isfinite().all() for tensor in weights(checkpoint).values())
