PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-cluster lint benchmark

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[dev,formats]"
	touch $@

demo: install
	$(BIN)/python -m dem.train experiment=vaq

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-cluster: install
	$(BIN)/python -m pytest tests/cluster.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: install
	$(BIN)/python scripts/benchmark.py
