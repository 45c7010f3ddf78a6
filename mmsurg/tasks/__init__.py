"""Pure functions from label tracks to samples and targets."""

from mmsurg.tasks.clips import CLIP_SECONDS, frame_offsets
from mmsurg.tasks.progress import phase_progress, runs
from mmsurg.tasks.state_change import (
    STATES,
    as_multi_label,
    state_change_targets,
    state_change_times,
)

__all__ = [
    "CLIP_SECONDS",
    "STATES",
    "as_multi_label",
    "frame_offsets",
    "phase_progress",
    "runs",
    "state_change_targets",
    "state_change_times",
]
