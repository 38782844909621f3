VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

.PHONY: install demo test test-cluster lint benchmark

install: .venv/.installed

.venv/.installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --editable ".[dev,formats]"
	touch $@

.venv/pyvenv.cfg: .python-version
	$(if $(shell $(PYTHON) -c "print(1)" 2>/dev/null),,$(error dem needs $(PYTHON): get it from python.org, or with `uv python install $(VERSION)`))
	$(PYTHON) -m venv --clear .venv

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
