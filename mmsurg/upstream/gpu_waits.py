"""A training step waits for the GPU at each tensor it uploads, and at each number it logs."""

from typing import Any

import torch
from mmengine.hooks import RuntimeInfoHook
from mmengine.model import BaseDataPreprocessor
from mmengine.runner import Runner
from torch import nn


def upload_without_waiting(model: nn.Module) -> None:
    """mmaction2's preprocessor does not pass on the option for this."""
    for module in model.modules():
        # A copy to a CUDA device is ordered with the kernels that read it.
        if isinstance(module, BaseDataPreprocessor) and module.device.type == "cuda":
            module._non_blocking = True


class OneCopyRuntimeInfoHook(RuntimeInfoHook):
    """Fetches all of a step's losses and statistics from the device together."""

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: dict | None = None
    ) -> None:
        outputs = dict(outputs or {})
        on_gpu = {
            name: value.detach().reshape(())
            for name, value in outputs.items()
            if torch.is_tensor(value) and value.is_cuda and value.is_floating_point()
        }
        if on_gpu:
            outputs.update(zip(on_gpu, torch.stack([*on_gpu.values()]).tolist(), strict=True))
        super().after_train_iter(runner, batch_idx, data_batch, outputs)
