"""The manual's commands and examples, as they are written, on phantoms and with shrunken models."""

import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from mmaction.registry import MODELS

from mmsurg import apis, cli
from mmsurg.engine.logs import nested_run
from mmsurg.phantom import write_phantom
from mmsurg.sources import SOURCES
from mmsurg.upstream.stock_tools import stock_tool
from tests.helpers import REPO, TINY_HEAD, TINY_SWIN, even_times, write_painted_video

PAGES = [REPO / "README.md", REPO / "data_prep/README.md", *sorted(REPO.glob("docs/*.md"))]
TINY_VIT = dict(embed_dims=16, depth=1, num_heads=2, pretrained=None)
# A line to add to each base config.
SHRINK = {
    "models/swin_tiny": f"model['backbone'].update({TINY_SWIN}, pretrained=None); "
    f"model['cls_head'].update({TINY_HEAD})",
    "models/videomaev2_small": f"model['backbone'].update({TINY_VIT})",
    "methods/dino": "encoder = None; "
    "model = dict(backbone=dict(model_name='test_resnet', pretrained=None))",
    "../surgfutr/baseline_custom": "model['backbone'].update(model_name='test_vit', "
    "pretrained=None)",
    "../fit/frozen_custom": "model['backbone'].update(model_name='test_vit', pretrained=None)",
    "datasets/clips": "data['size'] = 32",
    "datasets/phase_features": "data['size'] = 32",
    "schedules/adam_20e": "train_cfg['max_epochs'] = 1",
    "schedules/adamw_40e": "train_cfg['max_epochs'] = 1",
}
PHASE_CONFIG = "configs/hid_ssm/causal_cholec80.py"
PLACEHOLDERS = {
    "CONFIG": PHASE_CONFIG,
    "CHECKPOINT": "hid_ssm.pth",
    "DATASET": "autolaparo",
    "DIR": "folder",
    "VIDEO": "case01.mp4",
    "TRUTH": "data/cholec80",
    "PREDICTIONS": "predictions",
}
# Installing, several processes and real data have tests and checks of their own.
RUN_ELSEWHERE = re.compile(
    r"(\w+=\S+ )*(make|pip|source|srun|tools/|data_prep/|DATA=)|.*(PATH|\$DATA|inflate)"
)
DATASETS = {
    "forecaster": ["multibypass140"],
    "README": ["custom"],
    "custom": ["custom"],
    "fit": ["custom"],
    "labels": ["custom"],
    "surgfutr": ["custom"],
    "data": ["cholect50", "autolaparo"],
    "sfpbench": ["cholect50"],
    "training": ["cholect50"],
}


def blocks(page):
    return re.findall(
        r"^```(bash|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M
    )


def commands(block):
    for line in block.replace("\\\n", " ").replace("[--out DIR]", "--out DIR").splitlines():
        if words := shlex.split(re.sub(r" \[[^]]*\]", "", line), comments=True):
            yield [
                re.sub(r"\b[A-Z]{3,}\b", lambda m: PLACEHOLDERS.get(m[0], m[0]), w) for w in words
            ]


def run_command(words, monkeypatch):
    if words[0] == "export":
        monkeypatch.syspath_prepend(Path.cwd())
    elif words[0] == "mmsurg":
        expanded = [
            re.split(r"[{,}]", word) if "{" in word else ["", word, ""] for word in words[1:]
        ]
        assert cli.main([p[0] + part + p[-1] for p in expanded for part in p[1:-1]]) == 0, words
    else:
        assert words[0] == "python", words
        monkeypatch.setattr(sys, "argv", words[1:])
        runpy.run_path(str(stock_tool(Path(words[1]).name)), run_name="__main__")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Shrunken configs, and the files that the pages speak of."""
    folder = tmp_path_factory.mktemp("project")
    apis.copy_configs(folder / "configs")
    for name, line in SHRINK.items():
        with (folder / "configs/_base_" / f"{name}.py").open("a") as file:
            file.write(f"{line}\n")
    write_phantom("cholec80", folder / "data/cholec80", videos=4, seconds=60, height=36)
    for name in ("case01.mp4", "recording.ts"):
        write_painted_video(folder / name, even_times(5, 8))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        shutil.copy(apis.train(apis.load_config(PHASE_CONFIG)), "hid_ssm.pth")
    shutil.copytree(folder / "data/cholec80/phase_annotations", folder / "predictions")
    (clinic := folder / "data/clinic").mkdir()
    for number, name in enumerate("abcd"):
        write_painted_video(clinic / f"{name}.mp4", even_times(2, 60), first_number=200 * number)
        np.save(clinic / f"{name}.npy", np.arange(60) // (20 + number))
    return folder


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p)], ids=lambda p: str(p.relative_to(REPO))
)
def test_a_pages_commands_and_examples_run(page, project, monkeypatch):
    shutil.copytree(project, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("work_dirs"))
    if page.stem == "extending":
        # The examples need the full-size configs, but for the last, whose encoder is Swin-T.
        shutil.move("configs", "shrunken")
        for registry, name in ((MODELS.module_dict, "GRUHead"), (sys.modules, "gru_head")):
            monkeypatch.delitem(registry, name, raising=False)
    if page.stem == "prediction":
        shutil.rmtree("predictions")
    if folder := {"sfpbench": "configs", "extending": "shrunken"}.get(page.stem):
        monkeypatch.setattr("mmsurg.benchmark.cells.shipped_configs", Path(folder).absolute)
    monkeypatch.setattr("mmsurg.fitting.candidates.shipped_configs", Path("configs").absolute)
    monkeypatch.setattr("mmsurg.fitting.candidates._EPOCHS", (1, 1))
    monkeypatch.setattr("mmsurg.fitting.videos.FOLDS", 2)
    for name in DATASETS.get(page.stem, ()) if page.parent.name != "data_prep" else ():
        seconds = 400 if page.stem == "sfpbench" else 60
        options = {"videos": 6, "seconds": seconds, "height": 18, "mp4": name == "custom"}
        write_phantom(name, f"data/{name}", **options)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setitem(SOURCES, "clinic", None)
    # What the examples take as given.
    names = {
        "rgb_frame": np.zeros((9, 16, 3), np.uint8),
        "true_ids": np.arange(7),
        "predicted_ids": np.arange(7),
        "class_names": [*"abcdefg"],
    }
    for language, block in blocks(page):
        if language == "bash":
            for words in commands(block):
                if not RUN_ELSEWHERE.match(" ".join(words)) or words[0] == "export":
                    with nested_run():
                        run_command(words + ["--wait", "0"] * ("--live" in words), monkeypatch)
        elif file := re.match(r"# (\w+\.py)\n", block):
            Path(file[1]).write_text(block.replace("configs/hid_ssm", "shrunken/hid_ssm"))
        else:
            exec(block, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPO)))
def test_a_pages_links_files_and_options_exist(page, capsys):
    text = page.read_text(encoding="utf-8")
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / link if link else page
        assert target.exists(), link
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles], link
    for file in re.findall(r"\b(?:tools|configs|data_prep)/[a-z0-9_/]+\.(?:py|sh)\b", text):
        assert (REPO / file).is_file(), file
    for command, rest in re.findall(
        r"(?:^|`)mmsurg (?!--)([a-z]+) ([^`\n#]*--[^`\n#]*)", text, re.M
    ):
        with pytest.raises(SystemExit):
            cli.main([command, "--help"])
        known = capsys.readouterr().out
        assert all(option in known for option in re.findall(r"--[a-z-]+", rest)), rest
