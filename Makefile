PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: quickstart test lint install

quickstart: install
	$(BIN)/python train.py fit --config configs/quickstart.yaml
	$(BIN)/python train.py test --config configs/quickstart.yaml

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
