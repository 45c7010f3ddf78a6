"""The learning-rate schedule."""

import math
from typing import Any

from mmaction.registry import PARAM_SCHEDULERS
from mmengine.optim import _ParamScheduler


@PARAM_SCHEDULERS.register_module()
class WarmupCosineLR(_ParamScheduler):
    """A linear warm-up, then a cosine, stepped by iteration.

    The warm-up is a share of the run, so changing `max_epochs` changes the whole schedule with it.
    Give `by_epoch=False`, and the runner fills in `end`.
    """

    def __init__(
        self,
        optimizer: Any,
        *,
        end: int,
        by_epoch: bool,
        warmup_share: float = 0.125,
        start_factor: float = 1e-3,
        min_lr: float = 1e-6,
    ) -> None:
        self.warmup_steps = int(warmup_share * end)
        self.start_factor, self.min_lr = start_factor, min_lr
        super().__init__(optimizer, "lr", end=end, by_epoch=by_epoch)

    def _get_value(self) -> list[float]:
        step = self._global_step
        if step < self.warmup_steps:
            factor = self.start_factor + (1 - self.start_factor) * step / self.warmup_steps
            return [base * factor for base in self.base_values]
        progress = (step - self.warmup_steps) / (self.end - self.warmup_steps)
        share = (1 + math.cos(math.pi * progress)) / 2
        return [share * base + (1 - share) * min(self.min_lr, base) for base in self.base_values]

    def state_dict(self) -> dict[str, int]:
        # The position alone, so that a run can be resumed with more epochs.
        return {"step": self._global_step}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self._global_step = state_dict["step"]
        for group, value in zip(self.optimizer.param_groups, self._get_value(), strict=True):
            group["lr"] = value
