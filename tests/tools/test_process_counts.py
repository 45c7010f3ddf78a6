"""The number of processes changes the speed of training, and nothing else."""

import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.dataset import DefaultSampler

from mmsurg.apis import load_config, train
from mmsurg.distributed import batches
from tests.helpers import REPO, as_arguments, phase_options, run, tiny_options


@given(st.integers(1, 40), st.integers(1, 12), st.integers(1, 8))
def test_the_processes_share_each_batch_of_one_process_evenly(length, size, processes):
    def batches_of(rank, count):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(batches, "get_dist_info", lambda: (rank, count))
            return list(batches.GlobalBatchSampler(DefaultSampler(range(length), seed=1), size))

    shared = (batches_of(rank, processes) for rank in range(processes))
    for whole, *shares in zip(batches_of(0, 1), *shared, strict=True):
        seen = sorted(index for share in shares for index in share)
        assert seen == sorted(whole * (len(seen) // len(whole)))
        assert len({len(share) for share in shares}) == 1
        assert len(seen) == len(whole) or len(whole) % processes


def surgfutr(phantom, _):
    # 16 clips make two batches that 2 and 3 processes divide, and one that only 2 do.
    options = tiny_options(phantom, epochs=2) | {"model.backbone.drop_path_rate": 0.0}
    del options["train_dataloader.batch_size"]
    stages = ("", "stages.teacher.options.")
    sizes = {f"{stage}train_dataloader.global_batch_size": 6 for stage in stages}
    return "surgfutr/ts_cholect50", options | sizes


def hid_ssm(_, phase_phantom):
    # The encoder trains with its stochastic depth, on batches of one that no process can share.
    options = {"train_cfg.max_epochs": 3, "train_dataloader.global_batch_size": 2}
    return "hid_ssm/causal_cholec80", phase_options(phase_phantom) | options


def batch_norm(phantom, _):
    backbone = {"model.backbone.model_name": "test_resnet", "model.backbone.pretrained": None}
    data = {"data.root": str(phantom), "data.split": "split.json", "data.size": 32}
    return "sfpbench/rsd_cholect50", backbone | data | {"method": "timm", "train_cfg.max_epochs": 3}


@pytest.mark.parametrize(
    ("case", "counts"), [(surgfutr, [2, 3]), (hid_ssm, [2, 3]), (batch_norm, [2])]
)
def test_any_number_of_processes_makes_the_same_updates(case, counts, phantom, phase_phantom):
    name, options = case(phantom, phase_phantom)
    file, options = REPO / f"configs/{name}.py", options | {"optim_wrapper.dtype": "float32"}
    train(load_config(file, options | {"work_dir": "1"}))
    last = f"epoch_{options['train_cfg.max_epochs']}.pth"
    alone = torch.load(Path("1", last), "cpu")
    for count in counts:
        places = {"work_dir": f"run{count}", "stages_dir": f"stages{count}"}
        arguments = as_arguments(
            {k: str(v).replace(" ", "") for k, v in (options | places).items()}
        )
        run(REPO / "tools/dist_train.sh", file, count, *arguments, env={"CUDA_VISIBLE_DEVICES": ""})
        shared = torch.load(Path(f"run{count}", last))
        assert shared["meta"]["iter"] == alone["meta"]["iter"]
        # A single wrong update would move a weight by the learning rate, which is 1e-4 or more.
        torch.testing.assert_close(shared["state_dict"], alone["state_dict"], rtol=0, atol=1e-5)
        keys = (
            json.loads(Path(f, "finished.json").read_text())["key"] for f in ("1", f"run{count}")
        )
        assert len(set(keys)) == 1
