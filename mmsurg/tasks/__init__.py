"""Pure functions from label tracks to samples and targets."""

from mmsurg.tasks import long_term, published, short_term
from mmsurg.tasks.clips import CLIP_SECONDS, Clips, clip_moments, frame_offsets
from mmsurg.tasks.progress import phase_progress, runs
from mmsurg.tasks.setting import PROTOCOLS, Setting
from mmsurg.tasks.state_change import (
    STATES,
    as_multi_label,
    state_change_targets,
    state_change_times,
)

__all__ = [
    "CLIP_SECONDS",
    "PROTOCOLS",
    "STATES",
    "Clips",
    "Setting",
    "as_multi_label",
    "clip_moments",
    "frame_offsets",
    "long_term",
    "phase_progress",
    "published",
    "runs",
    "short_term",
    "state_change_targets",
    "state_change_times",
]
