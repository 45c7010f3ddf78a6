"""Which GPU a process takes, and what happens when torch cannot use the machine's."""

import os
from unittest import mock

import pytest
import torch
from mmengine import MMLogger

from mmsurg.distributed import gpus
from mmsurg.errors import UserError


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": os.getcwd()})


def chosen(launcher, count, **variables):
    os.environ.update(variables)
    with mock.patch.multiple(torch.cuda, device_count=lambda: count, set_device=mock.DEFAULT) as m:
        gpus.select_gpu(launcher)
    return m["set_device"].call_args.args[0], os.environ["LOCAL_RANK"]


def test_a_process_takes_the_gpu_of_its_local_rank():
    assert chosen("slurm", 4, LOCAL_RANK="3") == (3, "3")


def test_a_slurm_task_that_sees_one_gpu_takes_that_one():
    assert chosen("slurm", 1, LOCAL_RANK="3") == (0, "0")


def test_more_processes_than_gpus_are_refused_by_each():
    with pytest.raises(UserError, match="runs 2 and shows 1"):
        chosen("pytorch", 1, LOCAL_RANK="0", LOCAL_WORLD_SIZE="2")


def test_a_process_without_a_gpu_can_still_make_its_logger():
    os.environ.update(LOCAL_RANK="1", CUDA_VISIBLE_DEVICES="0")
    with mock.patch("torch.cuda.is_available", lambda: True):
        assert MMLogger("spare").instance_name == "spare"


def check_where_cuda_raises(message):
    with (
        mock.patch("torch.backends.cuda.is_built", lambda: True),
        mock.patch("torch.ones", side_effect=RuntimeError(message)),
    ):
        gpus.require_usable_gpu()


@pytest.mark.parametrize(
    "message",
    [
        "The NVIDIA driver on your system is too old (found version 12020). Please update.",
        "CUDA error: no kernel image is available for execution on the device\nMore.",
    ],
)
def test_an_unusable_gpu_stops_the_run_unless_it_is_hidden(message):
    with pytest.raises(UserError, match=r"(?s)(too old|no kernel image).*pip install"):
        check_where_cuda_raises(message)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    check_where_cuda_raises(message)


@pytest.mark.parametrize("message", ["Found no NVIDIA driver.", "No CUDA GPUs are available"])
def test_a_machine_without_a_gpu_has_no_fault(message):
    with (
        mock.patch("torch.backends.cuda.is_built", lambda: True),
        mock.patch("torch.ones", side_effect=RuntimeError(message)),
    ):
        assert gpus._gpu_fault() is None


def test_a_cpu_build_beside_a_gpu_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(gpus, "get_device", lambda: "cpu")
    os.environ["PATH"] = str(tmp_path)
    gpus.require_usable_gpu()
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: NVIDIA A100")
    program.chmod(0o755)
    with pytest.raises(UserError, match="built without CUDA"):
        gpus.require_usable_gpu()
