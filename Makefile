PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCHMARKS ?= engine arrays vectorised training modules calls loops transformer estimators checker grading releases odes

.PHONY: xor test test-core lint bench docs

xor: $(VENV)/installed
	@$(BIN)/autograd-mini xor

test: $(VENV)/installed-dev
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

# What rests on details of the interpreter. For another one: make test-core PYTHON=… VENV=.venv-other
test-core: $(VENV)/installed-test
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal tests/engine tests/arrays tests/jit

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-bench
	@for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

docs: $(VENV)/installed-dev
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/generate_numpy.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
