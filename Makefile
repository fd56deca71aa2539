PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test test-browser test-deployment test-faults test-gpu gpu-check lint install

run: install
	@$(BIN)/everclass up $(ARGS)

# Two processes of one thread each: much of the time goes to imports and exports, which use one.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-browser: install
	$(BIN)/pytest -m browser

test-deployment: export PATH := $(PATH):$(CURDIR)/.tools/bin
test-deployment: install
	@scripts/ensure-deployment-tools
	$(BIN)/pytest -m deployment

test-faults: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m faults --numprocesses 2

test-gpu: install
	$(BIN)/pytest -m gpu

# An environment that is there is used as it is, since updating it would take a network.
gpu-check: export PYTHONPATH := $(CURDIR)/cli:$(CURDIR)/core:$(CURDIR)/serving:$(CURDIR)/training
gpu-check: $(if $(wildcard $(BIN)/python),,install)
	@$(BIN)/python -m tests.gpu_check $(ARGS)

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
