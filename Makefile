PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-lowest lint docs dist benchmarks gpu-check

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra, so that a target installs only what it needs, and only once.
$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@

demo: $(VENV)/.with-base
	$(BIN)/jaxrecal demo
	$(BIN)/jaxfusion demo

test: $(VENV)/.with-test
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: $(VENV)/.with-test
	$(BIN)/pytest -m slow -rP

# The tests with every direct dependency at its lower bound.
test-lowest: $(VENV)/.with-lint
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-lowest
	$(BIN)/uv pip install --quiet --python $(VENV)-lowest --resolution lowest-direct --editable . --requirements pyproject.toml --extra test
	$(VENV)-lowest/bin/pytest -n 2 --dist loadfile

lint: $(VENV)/.with-lint $(VENV)/.with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.with-base
	$(BIN)/python docs/make_api.py

dist: $(VENV)/.with-lint
	$(BIN)/uv build

# A forced BLAS kernel would slow the NumPy baselines.
benchmarks: $(VENV)/.with-benchmark
	set -e; unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE; \
	for script in $$(grep -l '^"""How' benchmarks/recal_*.py benchmarks/fusion_*.py benchmarks/survey.py); do \
		echo "== $$script"; $(BIN)/python -m benchmarks.$$(basename $$script .py); done

gpu-check: $(VENV)/.with-cuda $(VENV)/.with-test
	$(BIN)/python -m benchmarks.gpu_check
