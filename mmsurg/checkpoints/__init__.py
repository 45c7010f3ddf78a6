"""Checkpoint files, what they record, and run folders."""

from mmsurg.checkpoints.checkpoint import Checkpoint, read_on_main, read_record
from mmsurg.checkpoints.run_folder import RunFolder
