# The version that the tests need, if it is installed.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
CHOLEC80 ?= data/cholec80
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet

.PHONY: install demo test lint learning-check real-frames-check sfpbench-check gpu-check benchmark

install: .venv/installed

# OpenMMLab's own dependency lists fail on Arm and on servers without libGL, so we give ours.
.venv/installed: setup.py requirements/runtime.txt $(wildcard requirements/openmmlab*.txt)
	$(PYTHON) -m venv .venv
	$(PIP) -r requirements/runtime.txt -r requirements/openmmlab-deps.txt
	$(PIP) --no-deps -r requirements/openmmlab.txt -e .
	touch $@

.venv/installed-dev: .venv/installed requirements/test.txt requirements/lint.txt
	$(PIP) --no-warn-conflicts -r requirements/test.txt -r requirements/lint.txt
	touch $@

demo: install
	$(BIN)/mmsurg demo

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

test: lint
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 2 --dist worksteal

learning-check: install
	$(BIN)/python tools/check_learning.py

real-frames-check: install
	$(BIN)/python tools/check_real_frames.py $(CHOLEC80)

sfpbench-check: install
	$(BIN)/python tools/check_sfpbench.py

gpu-check: .venv/installed-dev
	$(BIN)/python tools/check_gpu.py

benchmark: .venv/installed-dev
	$(BIN)/python tools/benchmark.py
