PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test test-python test-browser test-deployment test-faults test-gpu gpu-check lint
.PHONY: gpu-benchmark test-images install deployment-tools

# Tests start hundreds of processes, and each would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

run: install
	@$(BIN)/everclass up $(ARGS)

test: install
	@$(MAKE) --no-print-directory --jobs 2 --keep-going lint test-python

# Two processes of one thread each: much of the time goes to imports and exports, which use one.
# Files run in the order of their folders, so the long end-to-end ones are not left until last.
test-python: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-browser: install
	$(BIN)/pytest -m browser

test-deployment test-images deployment-tools: export PATH := $(PATH):$(CURDIR)/.tools/bin
test-deployment: install deployment-tools
	$(BIN)/pytest -m deployment

deployment-tools:
	@scripts/ensure-deployment-tools

# Run it as root. It needs no Docker engine.
test-images: install
	@scripts/ensure-deployment-tools buildah:buildah debootstrap:debootstrap
	$(BIN)/pytest -m images

test-faults: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m faults --numprocesses 2

test-gpu: install
	$(BIN)/pytest -m gpu

# An environment that is there is used as it is, since updating it would take a network.
gpu-check gpu-benchmark: export PYTHONPATH := $(CURDIR)/cli:$(CURDIR)/core:$(CURDIR)/serving:$(CURDIR)/training
gpu-check: $(if $(wildcard $(BIN)/python),,install)
	@$(BIN)/python -m tests.gpu_check $(ARGS)

# It needs LitServe, of the extra `benchmarks`, unless the part `serving` is left out.
gpu-benchmark: $(if $(wildcard $(BIN)/python),,install)
	@$(BIN)/python -m benchmarks.performance.gpu $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)
	@scripts/ensure-redis $(BIN)/python

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Everclass needs Python 3.11 or later: name one, as in make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
