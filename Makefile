PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SUITES ?= reference
# Many tests start an interpreter, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint docs test-oldest test-newest test-install bench bench-everyday calibration kernels

demo: kernels
	$(BIN)/python -m benchmarks.demo
	$(BIN)/foldwise demo

test: $(VENV)/dev kernels
	$(BIN)/pytest -q -n auto --dist loadfile -m 'not slow'

test-slow: $(VENV)/dev kernels
	$(BIN)/pytest -q -n auto --dist worksteal --durations 5 -m slow tests

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/dev
	rm -rf build/docs docs/reference/generated
	$(BIN)/sphinx-build -q --fail-on-warning docs build/docs

test-oldest: $(VENV)/dev
	bash .ci/version-check oldest $(abspath $(VENV))

test-newest: $(VENV)/dev
	bash .ci/version-check newest $(abspath $(VENV))

test-install: $(VENV)/dev
	bash .ci/install-check $(abspath $(BIN))/python python3.15

bench: $(VENV)/dev .venv-peers/tried
	$(BIN)/python -m benchmarks.compare $(SUITES) --peer-python .venv-peers/bin/python

bench-everyday: $(VENV)/dev
	$(BIN)/python -m benchmarks.everyday sample held-out

calibration: $(VENV)/dev kernels
	$(BIN)/python -m benchmarks.calibration

kernels: $(VENV)/base
	@echo "Compiling the kernels, unless that has been done."
	@$(BIN)/python -m foldwise.kernels >/dev/null

$(VENV)/base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/dev: $(VENV)/base
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

# The peers live apart, since they pin other versions; one that does not install is left out.
.venv-peers/tried:
	$(PYTHON) -m venv .venv-peers
	-.venv-peers/bin/pip install -q pandas dask-ml
	-.venv-peers/bin/pip install -q pandas scikit-learn-intelex
	touch $@
