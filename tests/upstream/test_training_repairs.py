import os
import pickle
import tarfile
from types import SimpleNamespace

import mmengine.optim
import numpy as np
import pytest
import timm
import torch
from mmaction.registry import OPTIM_WRAPPERS
from mmengine import dist
from mmengine.logging import HistoryBuffer, MessageHub
from mmengine.model import BaseModule, MMDistributedDataParallel
from mmengine.optim import build_optim_wrapper
from mmengine.runner import CheckpointLoader
from torch import nn

from mmsurg import UserError
from mmsurg.models.weights import read_weight_file
from mmsurg.upstream import mixed_precision
from mmsurg.upstream.cpu_distributed import AnyDeviceDataParallel
from mmsurg.upstream.gpu_waits import OneCopyRuntimeInfoHook
from mmsurg.upstream.wiped_timm_weights import protect_timm_weights
from tests.helpers import needs_cuda

without_cuda = pytest.mark.skipif(torch.cuda.is_available(), reason="the fault needs a bare CPU")


class Calls:
    def __init__(self, function, *arguments):
        self.call = (function, arguments)

    def __reduce__(self):
        return self.call


def test_mmengines_own_checkpoints_load():
    history = HistoryBuffer([1.0, 3.0], [1, 1])
    torch.save({"message_hub": {"loss": history, "best": np.float64(0.5)}}, "stock.pth")
    assert CheckpointLoader.load_checkpoint("stock.pth")["message_hub"]["loss"].mean() == 2
    with pytest.raises(pickle.UnpicklingError, match="HistoryBuffer"):
        torch.load("stock.pth")


@pytest.mark.parametrize(
    "payload", [Calls(os.mkdir, "ran"), Calls(getattr, HistoryBuffer, "__init__"), np.array([None])]
)
def test_any_other_object_is_still_refused(payload, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    torch.save({"state_dict": {}, "extra": payload}, "odd.pth")
    with pytest.raises(UserError, match=r"odd\.pth.*could run code"):
        read_weight_file("odd.pth")
    assert not os.path.exists("ran")


def test_a_tar_file_is_refused():
    with tarfile.open("tar.pth", "w") as archive:
        archive.add(__file__, "storages")
    with pytest.raises(UserError, match=r"tar\.pth"):
        read_weight_file("tar.pth")


@without_cuda
def test_the_stock_launcher_and_wrapper_need_a_gpu_and_ours_do_not(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises((RuntimeError, AttributeError), match=r"(?i)cuda|nvidia"):
        dist.utils._init_dist_pytorch("gloo")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        with pytest.raises(ValueError, match="device_ids"):
            MMDistributedDataParallel(nn.Linear(1, 1), device_ids=[0])
        assert AnyDeviceDataParallel(nn.Linear(1, 1), device_ids=[0])(torch.ones(1)).shape == (1,)
    finally:
        torch.distributed.destroy_process_group()


def step_in_mixed_precision(device, **options):
    model = nn.Linear(2, 1).to(device)
    optimizer, before = torch.optim.SGD(model.parameters(), 0.1), model.bias.item()
    wrapper = OPTIM_WRAPPERS.build(
        dict(type="AnyDeviceAmpOptimWrapper", optimizer=optimizer, **options)
    )
    with wrapper.optim_context(model):
        output = model(torch.ones(2, device=device))
    wrapper.update_params(output.float().sum() / 16)
    assert model.bias.item() == pytest.approx(before - 0.1 / 16, abs=1e-4)
    return output.dtype


@without_cuda
@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_amp_works_on_a_cpu_and_uses_bf16_only_where_native(monkeypatch, native, dtype):
    with pytest.raises(AssertionError, match="only available"):
        mmengine.optim.AmpOptimWrapper(optimizer=None)
    monkeypatch.setattr(mixed_precision, "has_native_bf16", lambda _: native)
    assert step_in_mixed_precision("cpu") == dtype
    assert step_in_mixed_precision("cpu", loss_scale="dynamic") == dtype
    assert step_in_mixed_precision("cpu", dtype="float32") == torch.float32


@needs_cuda
def test_amp_on_a_gpu(monkeypatch):
    assert step_in_mixed_precision("cuda", dtype="bfloat16") == torch.bfloat16
    monkeypatch.setattr(mixed_precision, "has_native_bf16", lambda _: False)
    assert step_in_mixed_precision("cuda") == torch.float32
    assert step_in_mixed_precision("cuda", loss_scale="dynamic") == torch.float16


@pytest.mark.parametrize("protected", [False, True])
def test_init_weights_wipes_a_timm_model_unless_protected(protected):
    model = BaseModule()
    model.backbone = timm.create_model("test_vit")
    loaded = {key: value.clone() for key, value in model.state_dict().items()}
    if protected:
        protect_timm_weights(model)
    model.init_weights()
    assert all(torch.equal(v, loaded[k]) for k, v in model.state_dict().items()) == protected


@pytest.mark.parametrize("paramwise", [None, dict(bias_lr_mult=1.0)])
@pytest.mark.parametrize(
    ("constructor", "bias"),
    [("DefaultOptimWrapperConstructor", 0.5), ("MarkedDecayConstructor", 1)],
)
def test_marked_parameters_do_not_decay(constructor, bias, paramwise):
    model = nn.Linear(1, 1)
    model.bias._no_weight_decay = True
    for parameter in model.parameters():
        parameter.data.fill_(1)
        parameter.grad = torch.zeros_like(parameter)
    optimizer = dict(type="AdamW", lr=1.0, weight_decay=0.5)
    settings = dict(constructor=constructor, optimizer=optimizer, paramwise_cfg=paramwise)
    build_optim_wrapper(model, settings).step()
    assert (model.weight.item(), model.bias.item()) == (0.5, bias)


@needs_cuda
def test_a_steps_numbers_are_logged_without_a_wait_for_each():
    outputs = {
        "loss": torch.tensor(0.1, device="cuda", requires_grad=True),
        "share": torch.tensor([0.5], device="cuda", dtype=torch.bfloat16),
        "count": 3,
    }
    hub = MessageHub("steps")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        OneCopyRuntimeInfoHook().after_train_iter(SimpleNamespace(message_hub=hub), 0, {}, outputs)
    assert "aten::item" not in {event.name for event in profile.events()}
    logged = {name: hub.get_scalar(f"train/{name}").current() for name in outputs}
    assert logged == pytest.approx({"loss": 0.1, "share": 0.5, "count": 3})
