PYTHON ?= python3
BIN := .venv/bin
PACKAGES := events stages adapters pipeline
# Fails a command that tries to send a packet beyond loopback.
GUARDED := $(BIN)/python -m tests.guard
# That guard cannot see into Wine or Chromium, so these run where there is only loopback.
ISOLATED := unshare --net $(if $(filter 0,$(shell id -u)),,--map-root-user) \
	sh -c 'ip link set lo up && exec "$$@"' isolated
BUILDER := $(BIN)/python -m tools.installer
PYTEST_OPTIONS := -q -n auto --dist worksteal --ignore tests/system --ignore tests/windows
QUICK_TESTS := $(PYTEST_OPTIONS) -m "not slow"
OLDEST := build/oldest
NEWEST := build/newest

.PHONY: demo demo-newest test test-slow test-oldest test-system windows-tools installer lint format bench soak

demo: .venv/ready
	$(GUARDED) $(BIN)/punchlog demo

test: .venv/ready
	$(BIN)/pytest $(QUICK_TESTS)

test-slow: .venv/ready
	$(BIN)/pytest $(PYTEST_OPTIONS) -m slow

# Without PYTHONTZPATH, zone rules would come from the system, and not from tzdata as on Windows.
test-oldest: $(OLDEST)/ready
	PYTHONTZPATH= $(OLDEST)/bin/pytest $(QUICK_TESTS)

# The test tools stay as pinned. Users have no compiler, so each lower bound must have a wheel.
# pyzk has none, but is pure Python.
$(OLDEST)/ready: .venv/ready tools/lower_bounds.py
	$(BIN)/python -m venv --clear --without-pip $(OLDEST)
	$(BIN)/python -m tools.lower_bounds > $(OLDEST)/bounds.txt
	$(BIN)/uv pip install -q --python $(OLDEST) -r requirements.txt
	$(BIN)/uv pip install -q --python $(OLDEST) --compile-bytecode --only-binary :all: \
		--no-binary pyzk -r $(OLDEST)/bounds.txt
	$(BIN)/uv pip install -q --python $(OLDEST) --no-deps --no-build-isolation -e .
	touch $@

# Needs micromamba. Python is installed afresh each time, as a newer one may have come out.
demo-newest: .venv/ready
	rm -rf $(NEWEST)
	micromamba create -q -y -p $(CURDIR)/$(NEWEST) -c conda-forge python
	$(BIN)/uv pip install -q --python $(NEWEST)/bin/python -c requirements.txt -e .
	$(NEWEST)/bin/python --version
	$(GUARDED) $(NEWEST)/bin/punchlog demo

# Needs root, and the programs that .ci/run installs. CHROMIUM may name the browser.
# `make test-system SYSTEM=tests/system/test_installer.py` runs one file.
SYSTEM ?= tests/system
test-system: windows-tools build/axe/node_modules/axe-core build/zkteco-js/node_modules/zkteco-js \
		build/odoo/ready
	$(ISOLATED) $(BIN)/pytest -q -n 2 --dist loadfile $(SYSTEM)

# Checks the pages' accessibility. It needs Node.js.
build/axe/node_modules/axe-core:
	npm install --prefix build/axe --ignore-scripts --no-audit --no-fund --no-save axe-core@4.14.1

# Another client of the ZKTeco simulator, which must agree with what we write. It needs Node.js.
build/zkteco-js/node_modules/zkteco-js:
	npm install --prefix build/zkteco-js --ignore-scripts --no-audit --no-fund --no-save zkteco-js@1.7.2

# A real Odoo 19, and a Python that has its libraries. It needs Debian's apt.
build/odoo/ready: tests/support/odoo/fetch.sh tests/support/odoo/requirements.txt | .venv/ready
	tests/support/odoo/fetch.sh build/odoo/package
	$(BIN)/python -m venv --clear --without-pip build/odoo/venv
	$(BIN)/uv pip install -q --python $(CURDIR)/build/odoo/venv --only-binary :all: \
		-r tests/support/odoo/requirements.txt
	touch $@

# Wine, and a Windows Python that runs this checkout's tests.
windows-tools: build/windows/parts.ready
	$(BIN)/python -m tests.support.wine

# docs/releasing.md has the settings for signing and for updates.
installer: build/windows/parts.ready
	$(BUILDER) build build/windows/parts dist

build/windows/parts.ready: .venv/ready $(addprefix tools/installer/,parts.py runtime.lock)
	$(BUILDER) fetch build/windows/parts
	touch $@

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
bench: .venv/ready build/bench/node_modules/node-zklib build/odoo/ready
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(GUARDED) $(BIN)/python -m tests.bench $(ONLY)

# The peer of `make bench ONLY=readers`. It needs Node.js.
build/bench/node_modules/node-zklib:
	npm install --prefix build/bench --ignore-scripts --no-audit --no-fund --no-save node-zklib@1.3.0

# `make soak SOAK="--seed 7"` repeats one run.
SOAK ?= --days 1000
soak: .venv/ready
	$(GUARDED) $(BIN)/python -m tests.simulation $(SOAK)

# mypy and editors cannot follow setuptools' package-dir, so they get links to the four folders.
.venv/ready: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	$(BIN)/python -m compileall -q $(PACKAGES)
	mkdir -p .venv/types/punchlog
	for package in $(PACKAGES); do ln -sfn ../../../$$package .venv/types/punchlog/$$package; done
	touch $@
