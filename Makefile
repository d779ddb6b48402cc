# Every target first sets up what it needs in .venv, at the versions in requirements.lock.

PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint requirements.lock
PACKAGES := client cluster proto shards vision

.PHONY: demo test lint lock

demo: .venv/.installed
	$(BIN)/packshot demo --out build/demo.jpg

# Not `python -m pytest`, which would let our proto/ shadow other packages' `proto`.
test: .venv/.installed-dev
	$(BIN)/pytest

# mypy does not follow setuptools' package-dir, so it is given the same layout as links.
lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/types/packshot
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/types/packshot/$$package; done
	MYPYPATH=build/types $(BIN)/mypy -p packshot
	$(if $(wildcard ops/benchmarks/*.py),MYPYPATH=build/types $(BIN)/mypy ops/benchmarks)

# Keeps the pinned versions where it can; `make lock ARGS=--upgrade` takes the newest.
lock: | $(BIN)/pip
	$(INSTALL) --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --quiet \
		--custom-compile-command "make lock" --output-file requirements.lock $(ARGS)

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable ".[dev]"
	touch .venv/.installed $@

$(BIN)/pip:
	$(or $(PYTHON),$(error Packshot needs Python 3.11 or newer; name it with make PYTHON=/path/to/python)) -m venv .venv
