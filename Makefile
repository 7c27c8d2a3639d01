PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The oldest stack that pyproject.toml allows: its oldest Python, if that is on the PATH or in pyenv.
LOWEST ?= $(VENV)-lowest
OLDEST := $(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
LOWEST_PYTHON ?= $(shell PYENV_VERSION=$(OLDEST) python$(OLDEST) -c 'import sys; print(sys.executable)' 2>/dev/null \
	|| echo $(PYTHON))

# What the tests' wheels (Open3D, RealSense) load, as LIBRARY:DEBIAN_PACKAGE.
SYSTEM_LIBRARIES := libGL.so.1:libgl1 libEGL.so.1:libegl1 libX11.so.6:libx11-6 libgomp.so.1:libgomp1 \
	libusb-1.0.so.0:libusb-1.0-0 libudev.so.1:libudev1

.PHONY: demo test test-lowest lint format system-libraries

demo: $(VENV)/.installed
	$(BIN)/pickorder demo

test: $(VENV)/.installed-dev system-libraries
	$(BIN)/python -m pytest

# This installs the wheel, so a file that the package leaves out fails here.
test-lowest: $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --no-deps --reinstall .
	$(LOWEST)/bin/python -m pytest --without-extras -rsfE tests/core tests/planners/test_builtin_planners.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --progress-bar off --no-compile --editable ".[dev]"
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --no-deps graspnetAPI==1.2.11 autolab_core==1.1.1
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable examples/pickorder-top-down
	@touch $@ $(VENV)/.installed

$(LOWEST)/versions.txt: pyproject.toml
	$(LOWEST_PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --disable-pip-version-check uv
	$(LOWEST)/bin/uv pip compile --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--no-header --no-annotate --output-file $@.new pyproject.toml
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --only-binary :all: -r $@.new pytest hypothesis imgviz
	@mv $@.new $@

system-libraries:
	@command -v apt-get >/dev/null || exit 0; \
	missing=$$(for pair in $(SYSTEM_LIBRARIES); do \
		/sbin/ldconfig -p | grep -qF "$${pair%:*}" || echo "$${pair#*:}"; done); \
	[ -n "$$missing" ] || exit 0; \
	sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	echo "Installing system libraries:" $$missing; \
	$$sudo apt-get update -qq; \
	$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing
