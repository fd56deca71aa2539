PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test test-browser test-deployment test-faults test-gpu lint install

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
