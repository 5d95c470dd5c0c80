# `make demo`, `make test` and `make notebooks` each do all the set-up that they need.
PYTHON ?= python3
export PYTHON
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

C_FILES := $(shell find analysis capture examples faults firmware src tests -type f \
	\( -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.inc' \) ! -name 'Makefile*')

# chipwhisperer needs numpy 1.26, which has no build for Python 3.13 or later.
BENCH = $(shell $(BIN)/python -c "import sys; print('bench,' * (sys.version_info < (3, 13)))")
EXTRAS = $(BENCH)formats,cluster,systemverilog,place

.PHONY: demo setup setup-test test test-long lint notebooks clean system system-test

demo: setup
	$(BIN)/slhlab demo --out out/demo

notebooks: setup .venv/installed-notebooks
	$(BIN)/jupyter lab --allow-root --ServerApp.root_dir=. notebooks/1-tour.ipynb

setup: .venv/installed
	$(BIN)/slhlab doctor --build

setup-test: .venv/installed-test
	scripts/openssl.sh
	-@! command -v rustup >/dev/null || timeout 120 rustup -q target add thumbv7em-none-eabi # or its test skips
	$(BIN)/slhlab doctor --build

# Most users have the newest numpy, and those of the bench have 1.26. Both are tested.
test: lint
	PYTHONPATH=$(CURDIR)/.venv/newest $(PYTEST) --ignore tests/capture/bench
	$(PYTEST) tests/capture/bench tests/analysis

test-long: setup-test
	$(PYTEST) -m long

lint: setup-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/python scripts/lint_rtl.py

system:
	@scripts/system-packages.sh run

system-test:
	@scripts/system-packages.sh test

$(BIN)/pip: | system
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(C_FILES) | $(BIN)/pip
	$(PIP) --editable '.[$(EXTRAS)]'
	touch $@

.venv/installed-test: pyproject.toml setup.py $(C_FILES) | $(BIN)/pip system-test
	SLHLAB_WERROR=1 $(PIP) --editable '.[$(EXTRAS),dev]'
	$(PIP) --upgrade --no-deps --target .venv/newest numpy
	touch .venv/installed $@

.venv/installed-notebooks: pyproject.toml | .venv/installed
	$(PIP) --editable '.[$(EXTRAS),notebooks]'
	touch $@

clean:
	rm -rf .venv .tools build
