"""Whole jobs as Python functions."""

from mmsurg.apis.configs import copy_configs, load_config, shipped_configs
from mmsurg.apis.crossval import cross_validate
from mmsurg.apis.demo import run_demo
from mmsurg.apis.explain import explain
from mmsurg.apis.extract import extract
from mmsurg.apis.runs import evaluate, prepare, train

__all__ = [
    "copy_configs",
    "cross_validate",
    "evaluate",
    "explain",
    "extract",
    "load_config",
    "prepare",
    "run_demo",
    "shipped_configs",
    "train",
]
