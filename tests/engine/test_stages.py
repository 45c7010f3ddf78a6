import json
import shutil
from pathlib import Path

import pytest
from mmaction.registry import HOOKS
from mmengine.hooks import Hook

from mmsurg import UserError
from mmsurg.apis import train
from mmsurg.checkpoints import RunFolder
from mmsurg.config import resolve
from mmsurg.engine import Checkpoint
from mmsurg.stages.training import Trainer
from tests.helpers import assert_same_weights, tiny_config


@HOOKS.register_module(force=True)
class FailWhileFlagged(Hook):
    def after_train_iter(self, runner, **_):
        if runner.epoch == 1 and Path("flag").exists():
            raise KeyboardInterrupt


def teacher_of(root, options=None, epochs=1):
    student = train(tiny_config(root, options=options, epochs=epochs))
    return RunFolder(student.parent).stage_paths()["teacher"].resolve()


def test_the_teacher_is_trained_once_and_then_reused(phantom, own_phantom, capsys):
    teacher = teacher_of(phantom)
    made = teacher.stat().st_mtime_ns
    assert "Stage teacher: training it first" in capsys.readouterr().out
    students_own = {"model.loss_weights.features": 0, "train_dataloader.batch_size": 3}
    assert (
        teacher_of(own_phantom, students_own | {"optim_wrapper.loss_scale": "dynamic"}) == teacher
    )
    assert "Stage teacher: reusing" in capsys.readouterr().out
    assert teacher.stat().st_mtime_ns == made


def test_handed_down_settings_labels_and_weights_each_give_a_new_teacher(own_phantom, trained):
    changes = [
        {},
        {"model.neck.num_clusters": 6},
        {"data.num_frames": 8},
        {"randomness.seed": 1},
        {"stages.teacher.options.train_cfg.max_epochs": 2},
        {"model.backbone.pretrained": shutil.copy(trained.teacher, "initial.pth")},
    ]
    teachers = [teacher_of(own_phantom, change) for change in changes]
    shutil.copy(trained.student, "initial.pth")
    teachers.append(teacher_of(own_phantom, changes[-1]))
    file = own_phantom / "labels" / "VID01.json"
    document = json.loads(file.read_text())
    document["annotations"] |= {str(second): [] for second in range(30)}
    file.write_text(json.dumps(document))
    teachers.append(teacher_of(own_phantom))
    assert len(set(teachers)) == 8 and all(teacher.is_file() for teacher in teachers)
    assert Checkpoint.read(teachers[1]).record["model"]["neck"]["num_clusters"] == 6
    assert Checkpoint.read(teachers[3]).contents["meta"]["seed"] == 1


def test_a_teacher_trained_by_hand_is_taken_up(phantom, capsys):
    by_hand = train(tiny_config(phantom, "teacher", {"train_dataloader.batch_size": None}))
    assert teacher_of(phantom).read_bytes() == by_hand.read_bytes()
    assert "training it first" not in capsys.readouterr().out


def test_a_killed_stage_goes_on_where_it_stopped(phantom, capsys):
    options = {
        "stages.teacher.options.train_cfg.max_epochs": 2,
        "stages.teacher.options.custom_hooks": [dict(type="FailWhileFlagged")],
    }
    unbroken = teacher_of(phantom, options | {"stages_dir": "elsewhere"})
    Path("flag").touch()
    with pytest.raises(KeyboardInterrupt):
        teacher_of(phantom, options)
    Path("flag").unlink()
    resumed = teacher_of(phantom, options | {"resume": True})
    assert resumed != unbroken
    assert "Stage teacher: resuming" in capsys.readouterr().out
    assert_same_weights(unbroken.with_name("epoch_2.pth"), resumed.with_name("epoch_2.pth"))


def test_a_resumed_run_keeps_its_teacher(phantom, trained):
    teacher = teacher_of(phantom)
    later = {"resume": True, "stages.teacher.options.train_cfg.max_epochs": 3}
    assert teacher_of(phantom, later, epochs=2) == teacher
    shutil.copy(trained.student, teacher)
    with pytest.raises(UserError, match="another teacher"):
        teacher_of(phantom, later, epochs=3)
    with pytest.raises(UserError, match="changed after its run finished"):
        teacher_of(phantom)


def test_a_path_replaces_the_stage(phantom, trained):
    assert (
        teacher_of(phantom, {"stages.teacher.checkpoint": str(trained.teacher)}) == trained.teacher
    )
    assert not Path("work_dirs/stages").exists()
    assert_same_weights("work_dirs/surgfutr/ts_cholect50/best.pth", trained.student)


@pytest.mark.parametrize(
    ("role", "options", "message"),
    [
        ("teacher", {"model.neck.num_clusters": 6}, "num_clusters 4, not 6"),
        ("teacher", {"data.num_frames": 8}, "data.num_frames=4"),
        ("teacher", {"data.prefer": "images"}, "trained on video"),
        ("student", {}, "not a SurgFUTRTeacher"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(phantom, trained, role, options, message):
    with pytest.raises(UserError, match=rf"best\.pth.*{message}"):
        teacher_of(phantom, options | {"stages.teacher.checkpoint": str(getattr(trained, role))})


def test_a_run_still_resumes_after_its_stage_was_forced_to_train_again(phantom):
    teacher, cfg = teacher_of(phantom), resolve(tiny_config(phantom))
    Trainer(force=True).stage(cfg, "teacher")
    teacher.write_bytes(b"as a GPU would give other weights")
    assert teacher_of(phantom, {"resume": True}, epochs=2).parent.name.startswith("earlier_")
