"""Reading and resolving configs, and the identity of a run."""

from mmsurg.config.data import open_dataset
from mmsurg.config.files import copy_configs, shipped_configs
from mmsurg.config.identity import RunIdentity, run_identity
from mmsurg.config.methods import load_config
from mmsurg.config.resolving import resolve
