PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SHELL := bash
# Each worker gets neighbouring tests, so two seldom wait for the same kernel to compile.
ON_ALL_CORES := -n auto --dist worksteal

.PHONY: demo test test-quick bench

demo: $(VENV)/.installed
	$(BIN)/python -m learners.cli.demo
	$(BIN)/leveret-smt demo

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	LEVERET_BOUNDSCHECK=0 $(BIN)/pytest $(ON_ALL_CORES) -m shipped
	$(BIN)/pytest $(ON_ALL_CORES)

# For another Python, as in `make test-quick PYTHON=python3.15 VENV=/tmp/venv`. It needs no peer.
test-quick: $(VENV)/.installed
	$(BIN)/pip install --quiet pytest pytest-xdist scipy
	$(BIN)/pytest -n auto features tests/features/test_{kernels,lanes,numba_internals}.py \
		learners/estimators learners/vw smt/metrics

bench: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/python -m compileall -q features learners smt  # As an ordinary install does.
	$(BIN)/python -m bench $(ARGS)

$(VENV)/.installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
