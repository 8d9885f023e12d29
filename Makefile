PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SHELL := bash
# Each worker gets neighbouring tests, so two seldom wait for the same kernel to compile.
ON_ALL_CORES := -n auto --dist worksteal

.PHONY: demo test test-quick test-windows wheel bench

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
		learners/estimators learners/vw smt/metrics \
		--ignore learners/estimators/charts.py --ignore learners/estimators/onnx_export.py

# The demo and the tests on Windows' Python, under Wine. TESTS may name a part of them.
test-windows:
	tests/windows.sh -m learners.cli.demo
	tests/windows.sh -m smt demo
	tests/windows.sh -m pytest $(ON_ALL_CORES) $(TESTS)

# A wheel for this platform, in dist/, with the kernels of the usual work already compiled.
wheel: $(VENV)/.installed
	rm -rf build/wheel && mkdir -p build/wheel
	cp -r features learners smt LICENSE README.md pyproject.toml setup.cfg build/wheel
	LEVERET_BOUNDSCHECK=0 LEVERET_CPU= LEVERET_CACHE_DIR=build/wheel/features/kernels/compiled \
		$(BIN)/leveret --compile
	$(BIN)/python -c 'import sysconfig; print(f"[bdist_wheel]\nplat_name = {sysconfig.get_platform()}")' \
		>> build/wheel/setup.cfg
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist build/wheel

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
