"""Signals, full disks, Slurm's variables and ranks that fail, in processes of their own."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from mmsurg import UserError
from mmsurg.apis import extract, prepare, train
from mmsurg.datasets import PackClips
from mmsurg.upstream.slurm_port import set_rank_variables
from tests.helpers import (
    REPO,
    as_arguments,
    assert_same_weights,
    config_path,
    phase_config,
    run,
    tiny_config,
    tiny_options,
)

TRAIN = REPO / "tools" / "train.py"
ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
MEDDLER = """
import os, signal, time
from mmaction.registry import HOOKS
from mmengine.hooks import Hook
from mmsurg.media import cache

action = os.environ.get("MEDDLE") if os.environ.get("SLURM_PROCID", "1") == "1" else None
if action == "slow":
    fill = cache.require_space
    cache.require_space = lambda *given: fill(*given) or time.sleep(6)

@HOOKS.register_module()
class Meddler(Hook):
    def after_train_iter(self, runner, **_):
        if runner.iter == len(runner.train_dataloader) and action == "term":
            os.killpg(0, signal.SIGTERM)
        if action == "orphan" and runner.iter == 1 and runner.rank == 0:
            os.kill(os.getppid(), signal.SIGKILL)
        if action == "fail":
            raise KeyError("only on this rank")
"""


@pytest.fixture
def mine(phantom):
    Path("meddler.py").write_text(MEDDLER)
    Path("mine.py").write_text(
        f'_base_ = "{config_path("s")}"\ncustom_imports = dict(imports=["mmsurg", "meddler"])\n'
        'custom_hooks = [dict(type="Meddler")]\n'
    )
    return ["mine.py", *as_arguments(tiny_options(phantom, "s", epochs=2))]


def alone(*words, **env):
    """In a process group of its own, all of which gets the signal, as under Slurm."""
    return subprocess.run(
        [sys.executable, *map(str, words)],
        env=os.environ | ON_CPU | {"PYTHONPATH": "."} | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
        start_new_session=True,
    )


def srun(*words, tool=TRAIN, own=lambda rank: [], **env):
    job = {"SLURM_JOB_ID": str(os.getpid() + time.time_ns()), "SLURM_NTASKS": "2", **env}

    def task(rank):
        place = {"SLURM_PROCID": str(rank), "SLURM_LOCALID": "0", "SLURM_NODELIST": "127.0.0.1"}
        return alone(tool, *words, *own(rank), "--launcher", "slurm", **job, **place)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(task, range(2)))


def test_a_slurm_job_that_is_stopped_and_requeued_ends_as_an_unbroken_one(mine):
    def apart(rank):
        return [f"data.cache=cache{rank}", "env_cfg.dist_cfg.timeout=5"]

    # One rank takes longer over its cache than a collective call may.
    whole = srun(*mine, "work_dir=whole", own=apart, MEDDLE="slow")
    assert [task.returncode for task in whole] == [0, 0], whole[0].stdout + whole[1].stdout
    stopped = srun(*mine, "work_dir=broken", MEDDLE="term")
    assert [task.returncode for task in stopped] == [143, 143], stopped[0].stdout
    assert torch.load("broken/unfinished.pth")["meta"]["samples_into_epoch"] == 8
    again = srun(*mine, "work_dir=broken", SLURM_RESTART_COUNT="1")
    assert [task.returncode for task in again] == [0, 0], again[0].stdout
    assert_same_weights("whole/epoch_2.pth", "broken/epoch_2.pth")
    assert not Path("broken/unfinished.pth").exists()


def test_sigterm_that_also_reaches_the_loaders_workers_saves_the_step(mine):
    stopped = alone(TRAIN, *mine, "work_dir=run", "train_dataloader.num_workers=1", MEDDLE="term")
    assert stopped.returncode == 143 and "Traceback" not in stopped.stdout, stopped.stdout
    assert torch.load("run/unfinished.pth")["meta"]["samples_into_epoch"] == 4


def test_only_the_first_rank_writes_a_tests_scores(phantom, mine):
    checkpoint = train(tiny_config(phantom, "s"))
    tasks = srun(
        mine[0],
        checkpoint,
        *mine[1:],
        tool=TRAIN.with_name("test.py"),
        own=lambda rank: [f"work_dir=rank{rank}"],
    )
    assert [task.returncode for task in tasks] == [0, 0], tasks[0].stdout + tasks[1].stdout
    assert [len([*Path(f"rank{rank}").glob("*/2*.json")]) for rank in range(2)] == [1, 0]


def test_ranks_do_not_outlive_their_launcher(mine):
    env = ON_CPU | {"PYTHONPATH": ".", "MEDDLE": "orphan"}
    long = ["work_dir=run", "train_cfg.max_epochs=300"]
    # This returns once every process has closed its output.
    killed = run(
        TRAIN.with_name("dist_train.sh"), mine[0], 2, *mine[1:], *long, env=env, check=False
    )
    assert killed.returncode == -signal.SIGKILL and "Epoch(train) [100]" not in killed.stdout


def test_every_rank_exits_with_the_error_of_the_one_that_failed(mine):
    for options, env, message in (
        (lambda rank: ["data.root=absent"] * rank, {}, "absent: no such dataset folder"),
        (lambda rank: [], {"MEDDLE": "fail"}, "KeyError: 'only on this rank'"),
    ):
        for task in srun(*mine, own=options, **env):
            assert task.returncode == 1 and message in task.stdout, task.stdout


def test_slurm_jobs_and_steps_get_ports_of_their_own(monkeypatch):
    def port(job, step, **given):
        variables = {"SLURM_JOB_ID": job, "SLURM_STEP_ID": step, "SLURM_NODELIST": "a,b"}
        monkeypatch.setattr(os, "environ", variables | {"SLURM_PROCID": "1", "SLURM_NTASKS": "2"})
        set_rank_variables(**given)
        assert (os.environ["MASTER_ADDR"], os.environ["RANK"]) == ("a", "1")
        return os.environ["MASTER_PORT"]

    assert len({port(job, step) for job in range(100, 110) for step in range(3)}) == 30
    assert port(1, 0, port=1234) == "1234"


@pytest.mark.parametrize("method", ["ts", "lite"])
def test_a_long_epoch_is_saved_on_a_timer_and_resumed_exactly(phantom, method):
    if torch.cuda.is_available():
        pytest.skip("GPU sums are not repeatable to the bit")

    def config(work_dir, **options):
        timer = {"work_dir": work_dir, "default_hooks.checkpoint.minutes": 1e-9}
        return tiny_config(phantom, method, timer | options, epochs=2)

    train(config("whole"))
    broken, seen = config("broken"), []

    def die(results):
        seen.append(results)
        if len(seen) == 10:
            raise KeyboardInterrupt
        return results

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        pack = PackClips.transform
        patch.setattr(PackClips, "transform", lambda self, results: pack(self, die(results)))
        broken.train_dataloader.num_workers = 0
        train(broken)
    assert torch.load("broken/unfinished.pth")["meta"]["samples_into_epoch"] == 4
    train(config("broken", resume=True))
    assert_same_weights("whole/epoch_2.pth", "broken/epoch_2.pth")


@pytest.fixture
def disk_fills():
    """Writing past so many bytes of a file fails, as it does on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN

    def attempt(size, work):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            with pytest.raises((UserError, OSError)) as caught:
                work()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert not [file for file in Path().rglob(".????????.*") if file.is_file()]
        return str(caught.value)

    return attempt


def test_a_full_disk_loses_no_checkpoint_and_spoils_no_cache(phantom, disk_fills):
    cfg = tiny_config(phantom, "s", {"data.cache": "cache", "work_dir": "run"})
    assert "Make room" in disk_fills(2000, lambda: prepare(cfg))
    kept = train(cfg).with_name("epoch_1.pth").read_bytes()
    cfg.merge_from_dict({"resume": True, "train_cfg.max_epochs": 2})
    assert ".pth" in disk_fills(len(kept) // 2, lambda: train(cfg, quiet=True))
    assert Path("run/epoch_1.pth").read_bytes() == kept
    assert train(cfg).with_name("epoch_2.pth").is_file()


def test_a_full_disk_spoils_no_features(phase_phantom, disk_fills):
    checkpoint = train(phase_config(phase_phantom, "encoder"))
    whole = extract(phase_config(phase_phantom), checkpoint, "whole")
    cfg = phase_config(phase_phantom, options={"data.cache": "cache"})
    disk_fills(1000, lambda: extract(cfg, checkpoint, "broken"))
    extract(cfg, checkpoint, "broken")
    for file in whole.iterdir():
        assert Path("broken", file.name).read_bytes() == file.read_bytes()


def test_prepare_fetches_each_stages_weights_for_a_node_without_a_network(phantom, serve):
    shutil.copy(train(tiny_config(phantom, "s")), "first.pth")
    with serve(Path.cwd()) as address:
        cfg = tiny_config(phantom, options={"model.backbone.pretrained": f"{address}/first.pth"})
        assert f"teacher weights: {address}/first.pth is at hand" in prepare(cfg)
    Path("first.pth").unlink()
    assert train(cfg).is_file()


def test_a_launcher_without_its_variables_is_explained(phantom):
    result = run(TRAIN, config_path("s"), "--launcher", "slurm", check=False)
    assert "SLURM_PROCID is not set" in result.stdout and "Traceback" not in result.stdout
