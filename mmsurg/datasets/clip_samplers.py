"""Registered wrappers that let a config choose a task's clips."""

from dataclasses import dataclass

import numpy as np
from mmaction.registry import TASK_UTILS

from mmsurg.tasks import state_change_targets, state_change_times


@TASK_UTILS.register_module()
@dataclass(frozen=True, kw_only=True)
class StateChangeSampler:
    """SurgFUTR's Algorithm 2. See `mmsurg.tasks.state_change_times`."""

    window: int = 3
    stride_present: int = 10
    stride_absent: int = 100

    def __call__(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The second at which each current clip ends, and its target."""
        times = state_change_times(labels, self.window, self.stride_present, self.stride_absent)
        return times, state_change_targets(labels, times)
