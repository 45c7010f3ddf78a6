"""The runner, its hooks, checkpoints and stages."""

from mmsurg.engine.checkpoints import Checkpoint
from mmsurg.engine.hooks import SafeCheckpointHook
from mmsurg.engine.runner import SurgRunner
from mmsurg.engine.schedule import WarmupCosineLR
from mmsurg.engine.settings import open_dataset

__all__ = ["Checkpoint", "SafeCheckpointHook", "SurgRunner", "WarmupCosineLR", "open_dataset"]
