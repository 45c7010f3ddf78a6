"""Whole jobs as Python functions."""

from mmsurg.apis.configs import copy_configs, load_config, shipped_configs
from mmsurg.apis.demo import run_demo
from mmsurg.apis.runs import evaluate, prepare, train

__all__ = [
    "copy_configs",
    "evaluate",
    "load_config",
    "prepare",
    "run_demo",
    "shipped_configs",
    "train",
]
