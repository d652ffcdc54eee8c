PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/with-base
	$(BIN)/jaxinfo demo

# Each core has a worker already, and idle BLAS threads would spin on the others. The tests' data
# is small, so optimising their machine code takes far longer than running it.
test: $(VENV)/with-test
	OPENBLAS_NUM_THREADS=1 XLA_FLAGS=--xla_backend_optimization_level=0 \
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/with-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("jaxinfo needs Python 3.15 or later, not %d.%d. Name one, as in: make PYTHON=python3.15" % sys.version_info[:2])'
	$(PYTHON) -m venv $(VENV)

# A stamp for each extra, so that a target installs only what it needs, and only once.
$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
