PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SUITES ?= reference

.PHONY: demo test lint test-oldest test-install bench calibration kernels

demo: kernels
	$(BIN)/python -m benchmarks.demo
	$(BIN)/foldwise demo

test: $(VENV)/dev kernels
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The tests that compare with scikit-learn, against the oldest release supported.
test-oldest: $(VENV)/dev
	$(BIN)/pip install -q --upgrade --no-deps --target $(VENV)/oldest 'scikit-learn==1.8.*'
	PYTHONPATH=$(abspath $(VENV))/oldest $(BIN)/pytest -q -n auto --dist loadfile tests \
		$(addprefix --ignore=tests/,cli plots stats study survival tables)

test-install: $(VENV)/dev
	bash .ci/install-check $(abspath $(BIN))/python

bench: $(VENV)/dev .venv-peers/tried
	$(BIN)/python -m benchmarks.compare $(SUITES) --peer-python .venv-peers/bin/python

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
