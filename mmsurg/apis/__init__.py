"""Whole jobs as Python functions."""

from mmsurg.apis.benchmark_cells import Benchmark
from mmsurg.apis.compare import compare
from mmsurg.apis.configs import copy_configs, load_config, shipped_configs
from mmsurg.apis.crossval import cross_validate
from mmsurg.apis.demo import run_demo
from mmsurg.apis.explain import explain
from mmsurg.apis.extract import extract
from mmsurg.apis.runs import evaluate, prepare, train
from mmsurg.apis.sfpbench import list_work, run_benchmark

__all__ = [
    "Benchmark",
    "compare",
    "copy_configs",
    "cross_validate",
    "evaluate",
    "explain",
    "extract",
    "list_work",
    "load_config",
    "prepare",
    "run_benchmark",
    "run_demo",
    "shipped_configs",
    "train",
]
