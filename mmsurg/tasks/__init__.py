"""Tasks. Each has a file here, which is found and registered without being listed anywhere."""

from importlib import import_module
from pkgutil import iter_modules

from mmsurg.scores.segments import runs
from mmsurg.scores.state_change import STATES
from mmsurg.tasks.anticipation import OnsetSampler
from mmsurg.tasks.base import TASKS, ClipTask, SequenceTask, Task, register_task, task_class
from mmsurg.tasks.clips import CLIP_SECONDS, PROTOCOLS, Clips, ClipSampler, Setting, frame_offsets
from mmsurg.tasks.outputs import Curve, Ribbon, Strips
from mmsurg.tasks.phase import phase_progress
from mmsurg.tasks.sliding_window import SlidingWindowSampler
from mmsurg.tasks.state_change import StateChangeSampler, state_change_targets, state_change_times
from mmsurg.tasks.tracks import as_multi_label

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
