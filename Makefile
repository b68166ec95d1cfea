PYTHON ?= python3
BIN := .venv/bin
PACKAGES := events stages adapters pipeline

.PHONY: demo test test-system lint format bench soak

demo: .venv/ready
	$(BIN)/punchlog demo

test: .venv/ready
	$(BIN)/pytest -q -n auto --ignore tests/system

# Needs Chromium: on the PATH as `chromium`, or named by CHROMIUM.
test-system: .venv/ready
	$(BIN)/pytest -q tests/system

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	PYTHONPATH=.venv/types $(BIN)/lint-imports

format: .venv/ready
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# `make bench ONLY=backfill` runs one benchmark.
bench: .venv/ready
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/python -m tests.bench $(ONLY)

# `make soak SOAK="--seed 7"` repeats one run.
SOAK ?= --days 1000
soak: .venv/ready
	$(BIN)/python -m tests.simulation $(SOAK)

# mypy and editors cannot follow setuptools' package-dir, so they get links to the four folders.
.venv/ready: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	$(BIN)/python -m compileall -q $(PACKAGES)
	mkdir -p .venv/types/punchlog
	for package in $(PACKAGES); do ln -sfn ../../../$$package .venv/types/punchlog/$$package; done
	touch $@
