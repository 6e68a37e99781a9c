PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= engine training modules calls loops transformer estimators checker releases

.PHONY: xor test lint bench docs

xor: .venv/installed
	@$(BIN)/autograd-mini xor

test: .venv/installed-dev
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	@for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

docs: .venv/installed-dev
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/generate_numpy.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
