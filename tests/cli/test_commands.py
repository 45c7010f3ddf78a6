import json
import shutil
from pathlib import Path

import pytest

from mmsurg.apis import load_config, train
from mmsurg.cli import main
from mmsurg.demo import run as demo
from mmsurg.demo.whole_video import HID_SSM, PER_FRAME, train_phases_on_phantom
from mmsurg.media import VideoFile
from tests.helpers import as_arguments, config_path, cut_off, tiny_config, tiny_options


def test_a_new_phantom_passes_the_check(capsys):
    small = ["--videos", "3", "--seconds", "20", "--height", "18"]
    assert main(["phantom", "cholect50", "data/cholect50", *small]) == 0
    capsys.readouterr()
    assert main(["check", "cholect50", "--split", "split.json", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [(video["id"], video["subset"], video["pictures"]) for video in report["videos"]] == [
        ("VID01", "train", ["video", "images"]),
        ("VID06", "test", ["video", "images"]),
        ("VID08", "val", ["video", "images"]),
    ]


def test_check_reports_every_problem_at_once(own_phantom, capsys):
    cut_off(own_phantom / "labels" / "VID01.json")
    cut_off(own_phantom / "cholec80" / "videos" / "video02.mp4")
    cut_off(own_phantom / "videos" / "VID06" / "000007.png")
    (own_phantom / "videos" / "VID08" / "000009.png").unlink()
    assert main(["check", "cholect50", str(own_phantom)]) == 1
    lines = capsys.readouterr().out.splitlines()
    problems = [line for line in lines if line.startswith("Problem")]
    for problem, name in zip(problems, ("VID01.json", "video02.mp4", "000007.png"), strict=True):
        assert name in problem
    assert any("VID08: no frame for the labelled seconds 9." in line for line in lines)


def test_check_passes_the_real_files(real_data, capsys):
    assert main(["check", "cholect50", str(real_data / "cholect50_challenge_val")]) == 0
    assert "Videos: 5. Problems: 0." in capsys.readouterr().out


def test_prepare_leaves_training_nothing_to_decode(own_phantom, monkeypatch):
    passes, scan = [], VideoFile.scan
    monkeypatch.setattr(VideoFile, "scan", lambda s, t: passes.append(s.path.name) or scan(s, t))
    assert main(["prepare", str(config_path("ts")), *as_arguments(tiny_options(own_phantom))]) == 0
    train(tiny_config(own_phantom))
    assert sorted(passes) == ["video01.mp4", "video02.mp4", "video06.mp4", "video08.mp4"]


def test_copied_configs_stand_alone_and_edits_are_kept(capsys):
    assert main(["configs", "mine"]) == main(["configs", "mine"]) == 0
    teacher = load_config("mine/demo/ts_cholect50.py").stages.teacher.config
    assert Path(teacher).samefile("mine/surgfutr/teacher_cholect50.py")
    Path(teacher).write_text("edited = True")
    assert main(["configs", "mine"]) == 1
    assert Path(teacher).read_text() == "edited = True"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prepare absent.py", "absent.py: no such config"),
        ("prepare broken.py", "broken.py, line 1"),
        ("check cholec81 .", "Unknown dataset 'cholec81'"),
        ("phantom cholect50 .", "not empty"),
        ("phantom cholect50 new --videos 2", "3 to 50 videos"),
    ],
)
def test_a_mistake_gives_a_message(command, message, capsys):
    Path("broken.py").write_text("model = dict(")
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err


def test_the_demo_leaves_checkpoints_that_stand_alone(monkeypatch, capsys):
    monkeypatch.setattr(demo, "PHANTOM", {"videos": 3, "seconds": 60, "height": 18, "mp4": False})
    monkeypatch.setattr(demo, "PHASE_PHANTOM", demo.PHANTOM)
    monkeypatch.setattr(demo, "FORECAST_PHANTOM", demo.PHANTOM)
    monkeypatch.setattr(demo, "TASKS", ["rsd_cholect50"])
    assert main(["demo", "out"]) == 0
    output = capsys.readouterr().out
    assert "SurgFUTR-TS" in output and "HID-SSM" in output and "Clock (blind)" in output
    alone = [
        shutil.copy(f"out/{name}.pth", ".") for name in ("surgfutr_ts", "hid_ssm", "forecaster")
    ]
    shutil.copy("out/sample.mp4", ".")
    assert 'src="./sample.mp4"' in Path("out/report.html").read_text()
    shutil.rmtree("out")
    for file, column in zip(alone, ("p:grasp:onset", "progress", "remaining_minutes"), strict=True):
        assert main(["predict", file, "sample.mp4"]) == 0
        assert column in Path("predictions/sample.csv").read_text().splitlines()[0]


def test_history_halves_the_errors_on_the_demos_phantom():
    scores = train_phases_on_phantom(Path("out"), demo.PHASE_PHANTOM).rows
    assert 100 - scores[HID_SSM]["accuracy"].mean <= (100 - scores[PER_FRAME]["accuracy"].mean) / 2
