"""Whole jobs as Python functions."""

from mmsurg.apis.benchmark_cells import Benchmark
from mmsurg.apis.compare import compare
from mmsurg.apis.configs import copy_configs, load_config, shipped_configs
from mmsurg.apis.crossval import cross_validate
from mmsurg.apis.demo import run_demo
from mmsurg.apis.explain import explain
from mmsurg.apis.extract import extract
from mmsurg.apis.predict import predict_files
from mmsurg.apis.prepare import prepare
from mmsurg.apis.runs import evaluate, train
from mmsurg.apis.sfpbench import list_work, run_benchmark
from mmsurg.prediction.onnx_export import export_onnx
from mmsurg.prediction.predictor import Predictor

__all__ = [
    "Benchmark",
    "Predictor",
    "compare",
    "copy_configs",
    "cross_validate",
    "evaluate",
    "explain",
    "export_onnx",
    "extract",
    "list_work",
    "load_config",
    "predict_files",
    "prepare",
    "run_benchmark",
    "run_demo",
    "shipped_configs",
    "train",
]
