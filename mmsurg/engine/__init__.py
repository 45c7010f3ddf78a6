"""The runner and its hooks."""

from mmsurg.checkpoints import Checkpoint
from mmsurg.config import open_dataset
from mmsurg.engine.hooks import SafeCheckpointHook
from mmsurg.engine.schedule import WarmupCosineLR
