"""Whole jobs as Python functions."""

from mmsurg.apis.convert import convert
from mmsurg.apis.explain import explain
from mmsurg.apis.extract import extract
from mmsurg.apis.predict import predict_files
from mmsurg.apis.prepare import prepare
from mmsurg.apis.runs import evaluate, train
from mmsurg.benchmark.cells import Benchmark
from mmsurg.benchmark.compare import compare
from mmsurg.benchmark.crossval import cross_validate
from mmsurg.benchmark.sfpbench import list_work, run_benchmark
from mmsurg.config import copy_configs, load_config, shipped_configs
from mmsurg.fitting.run import fit
from mmsurg.prediction.onnx_export import export_onnx
from mmsurg.prediction.predictor import Predictor
