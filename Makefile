# Every target first sets up what it needs in .venv, at the versions in requirements.lock.

# Ray has no build for a newer Python yet.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(shell command -v python$(PYTHON_VERSION))
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint requirements.lock
PACKAGES := client cluster proto shards vision
PROTOC := $(BIN)/python -P -m grpc_tools.protoc -Ipackshot/proto=proto

.PHONY: demo test test-promises test-ray-up lint proto screenshot deployment lock

demo: .venv/.installed
	$(BIN)/packshot demo --out build/demo.jpg

# Not `python -m pytest`, which would let our proto/ shadow other packages' `proto`.
test: .venv/.installed-dev
	$(BIN)/pytest

# Needs root and strace, and takes about an hour: see docs/operations.md.
test-promises: .venv/.installed-dev
	$(BIN)/pytest -s -m long tests/promises

# Needs root, sshd and rsync, and takes some minutes: see docs/cluster.md.
test-ray-up: .venv/.installed-dev
	$(BIN)/pytest -s -m ray_up tests/ops/test_ray_up.py

# mypy does not follow setuptools' package-dir, so it is given the same layout as links.
lint: .venv/.installed-dev build/proto
	for file in build/proto/packshot/proto/v1/*; do cmp $$file proto/v1/$${file##*/} || \
		{ echo "the generated code is out of date: run make proto"; exit 1; }; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/types/packshot
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/types/packshot/$$package; done
	MYPYPATH=build/types $(BIN)/mypy -p packshot
	$(if $(wildcard ops/benchmarks/*.py),MYPYPATH=build/types $(BIN)/mypy ops/benchmarks)

proto: build/proto
	cp build/proto/packshot/proto/v1/* proto/v1/

build/proto: $(wildcard proto/v1/*.proto) .venv/.installed-dev
	rm -rf $@ && mkdir -p $@
	$(PROTOC) --python_out=$@ --pyi_out=$@ proto/v1/*.proto || { rm -rf $@; exit 1; }

# The web page in docs/http.md. Needs chromium.
screenshot: .venv/.installed-dev
	CI=true PACKSHOT_SCREENSHOT=docs/images/web-page.jpg $(BIN)/pytest tests/cluster/test_web_page.py -k all_objects

# What the files in ops/ray/ copy to the machines. Secrets are made once, and then kept.
deployment: $(addprefix secrets/,ray-token search-key write-key) | $(BIN)/pip
	rm -rf build/release build/lib
	$(BIN)/python -m pip wheel --disable-pip-version-check --quiet --no-deps --wheel-dir build/release .
	cp requirements.lock ops/ray/environment.sh build/release

secrets/%: | $(BIN)/pip
	umask 077 && mkdir -p secrets && $(BIN)/python -I -c 'import secrets; print(secrets.token_hex(32), end="")' > $@

# Keeps the pinned versions where it can; `make lock ARGS=--upgrade` takes the newest.
lock: | $(BIN)/pip
	$(INSTALL) --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version $(PYTHON_VERSION) --quiet \
		--custom-compile-command "make lock" --output-file requirements.lock $(ARGS)

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable ".[dev]"
	touch .venv/.installed $@

$(BIN)/pip:
	$(or $(PYTHON),$(error Packshot needs Python $(PYTHON_VERSION); name it with make PYTHON=/path/to/python)) -m venv .venv
