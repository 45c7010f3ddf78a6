"""The shipped config at full size, on real surgical frames. Too few clips to say more."""

import torch

from mmsurg.engine import Checkpoint
from tests.helpers import REPO, config_path, run


def test_teacher_and_student_train_and_test_at_full_size(real_data):
    options = [
        "--cfg-options",
        f"data.root={real_data / 'cholect50_challenge_val'}",
        *("data.split.train=[VID68,VID70]", "data.split.val=VID75", "data.split.test=VID73"),
        *("train_cfg.max_epochs=1", "stages.teacher.options.train_cfg.max_epochs=1"),
        "model.backbone.pretrained=None",
    ]
    # Gloo on a CPU, so that a machine with one GPU can run it too.
    env = {"CUDA_VISIBLE_DEVICES": ""} if torch.cuda.device_count() < 2 else {}
    log = run(REPO / "tools/dist_train.sh", config_path("ts"), 2, *options, env=env).stdout
    assert "train: 5 clips in 2 surgeries (2 from images)" in log
    assert log.index("Training finished") < log.index("loss_transition")

    saved = Checkpoint.read("work_dirs/surgfutr/ts_cholect50/epoch_1.pth")
    names = [name for name, _ in saved.build_model().named_parameters()]
    moments = saved.contents["optimizer"]["state"]
    for part in ("backbone.patch_embed", "neck.layers", "neck.to_transition", "predictor.gru"):
        own = [moments[i]["exp_avg"] for i, name in enumerate(names) if name.startswith(part)]
        assert own and all(moment.abs().sum() > 0 for moment in own), part
    assert (
        "state_change/mAP"
        in run(REPO / "tools/test.py", config_path("ts"), saved.path, *options).stdout
    )
