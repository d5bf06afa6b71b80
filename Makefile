PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test figures

setup: .venv/installed .venv/onboard-installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# mapprep-onboard is a copy of mapprep/onboard, so it is installed again whenever that changes.
.venv/onboard-installed: .venv/installed packaging/pyproject.toml $(shell find mapprep/onboard -name '*.py')
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --force-reinstall ./packaging
	touch $@

demo: setup
	$(BIN)/python examples/demo.py out/demo

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

figures: setup
	$(BIN)/python -m benchmarks.figures
