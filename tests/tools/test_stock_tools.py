"""mmaction2's own scripts, in processes of their own."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import torch

from mmsurg.apis import evaluate, train
from mmsurg.engine import open_dataset
from tests.helpers import (
    REPO,
    as_arguments,
    assert_same_weights,
    config_path,
    run,
    tiny_config,
    tiny_options,
)

TOOLS = REPO / "tools"
ON_CPU = {"CUDA_VISIBLE_DEVICES": ""}


def saved_scores(work_dir):
    (file,) = Path(work_dir).glob("*/2*.json")
    return {k: v for k, v in json.loads(file.read_text()).items() if k.startswith("state_change")}


def test_the_wheel_alone_serves_mmaction2s_installed_scripts(phantom, tmp_path):
    ignored = shutil.ignore_patterns(
        ".*", "work_dirs", "data", "build", "*.egg-info", "__pycache__"
    )
    source = shutil.copytree(REPO, tmp_path / "source", ignore=ignored)
    run("-m", "build", "--no-isolation", "--outdir", "dist", source)
    shutil.rmtree(source)
    shutil.unpack_archive(next(Path("dist").glob("*.whl")), "site", "zip")
    for folder, place in (("mmsurg", "site/mmsurg"), ("configs", "site/mmsurg/configs")):
        files = (f for f in (REPO / folder).rglob("*.*") if "__pycache__" not in f.parts)
        assert not [f for f in files if not (place / f.relative_to(REPO / folder)).is_file()]
    env = {"PYTHONPATH": str(tmp_path / "site")}
    where = "from mmsurg.apis import shipped_configs; print(shipped_configs())"
    assert run("-c", where, env=env).stdout.strip() == str(tmp_path / "site/mmsurg/configs")
    hints = run("-m", "mmsurg", "configs", "configs", env=env).stdout.splitlines()
    train_py, test_py = (line.split()[1] for line in hints[1:])
    assert Path(train_py).parts[-4:] == ("mmaction", ".mim", "tools", "train.py")

    Path("configs/mine.py").write_text(
        '_base_ = "surgfutr/ts_cholect50.py"\nrandomness = dict(seed=1)'
    )
    options = as_arguments(tiny_options(phantom) | {"stages.teacher.options.randomness.seed": 2})
    run(train_py, "configs/mine.py", "--amp", "--seed", 7, *options, env=env)
    longer = run(
        train_py,
        "configs/mine.py",
        "--resume",
        "--seed",
        7,
        *options,
        "train_cfg.max_epochs=2",
        env=env,
    )
    assert "Resumed after epoch 1" in longer.stdout
    checkpoint = "work_dirs/configs/mine/epoch_2.pth"
    assert torch.load(checkpoint)["meta"]["seed"] == 7
    assert torch.load(next(Path("work_dirs/stages").glob("*/best.pth")))["meta"]["seed"] == 2
    tested = run(test_py, "configs/mine.py", checkpoint, "--dump", "raw.pkl", *options, env=env)
    assert "state_change/mAP" in tested.stdout and Path("raw.pkl").is_file()


@pytest.mark.parametrize(("tool", "processes"), [("train.py", []), ("dist_train.sh", [2])])
def test_a_mistake_exits_with_a_message_and_no_traceback(tool, processes):
    result = run(TOOLS / tool, config_path("ts"), *processes, env=ON_CPU, check=False)
    assert result.returncode == 1 and "Traceback" not in result.stdout
    assert "Error: data/cholect50: no such dataset folder" in result.stdout


@pytest.mark.parametrize("env", [ON_CPU, pytest.param({}, id="two_gpus", marks=pytest.mark.cuda)])
def test_one_and_two_processes_score_alike_when_clips_do_not_divide(phantom, env):
    if not env and torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    subset = next(
        loop
        for loop in ("test", "val", "train")
        if len(open_dataset(tiny_config(phantom), loop).targets) % 2
    )
    options = {"test_dataloader.dataset.subset": subset, "test_dataloader.batch_size": 3}
    cfg = tiny_config(phantom, options=options)
    checkpoint = train(cfg)
    arguments = ["--work-dir", "two", *as_arguments(tiny_options(phantom) | options)]
    run(TOOLS / "dist_test.sh", config_path("ts"), checkpoint, 2, *arguments, env=env)
    assert saved_scores("two") == pytest.approx(evaluate(cfg, checkpoint), abs=1e-9)


def test_two_processes_killed_and_resumed_end_as_two_unbroken_nodes_do(phantom, tmp_path):
    options = as_arguments(tiny_options(phantom, epochs=12))
    command = [TOOLS / "dist_train.sh", config_path("ts")]
    env = ON_CPU | {"OMP_NUM_THREADS": "1", "PYTHON": sys.executable}
    folder = Path("work_dirs/surgfutr/ts_cholect50")

    with subprocess.Popen(
        [*command, "2", *options], env=os.environ | env, stdout=subprocess.DEVNULL
    ) as launcher:
        while launcher.poll() is None and not (folder / "last_checkpoint").exists():
            time.sleep(0.01)
        for process in psutil.Process(launcher.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        launcher.kill()
    assert not (folder / "epoch_12.pth").exists()
    assert "Resumed after epoch" in run(*command, 2, "--resume", *options, env=env).stdout

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def node(rank):
        # The nodes share no folder that is written to.
        places = [f"{key}=node{rank}/{key}" for key in ("work_dir", "stages_dir", "data.cache")]
        nodes = {"NNODES": "2", "NODE_RANK": str(rank), "PORT": str(port)}
        return run(*command, 1, *options, *places, env=env | nodes)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(node, range(2)))
    assert not list(Path("node1").rglob("*.pth"))
    for name in ("epoch_12.pth", "best.pth"):
        assert_same_weights(folder / name, f"node0/work_dir/{name}")


def test_slurm_starts_one_launcher_a_node(tmp_path):
    fakes = {
        "srun": 'while [[ $1 != bash ]]; do shift; done; SLURM_JOB_ID=7 SLURM_NODEID=1 exec "$@"',
        "scontrol": "echo first; echo second",
        "python": 'echo "$@"',
    }
    for name, text in fakes.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHON": "python", "NODES": "2"}
    started = run(TOOLS / "slurm_train.sh", "gpu", "job", "my.py", "--amp", env=env).stdout
    assert (
        "--nproc-per-node 2 --nnodes 2 --node-rank 1 --master-addr first --master-port 10007"
        in started
    )
    assert started.endswith("train.py my.py --amp --launcher pytorch\n")
