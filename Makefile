PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALL := .venv/bin/python -m pip install --quiet --constraint constraints.txt
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint test-image smoke setup

demo: setup
	.venv/bin/dispatcher run experiment_configs/compressors/experiment.yaml --restart

test: setup
	.venv/bin/pytest -n 4 --dist worksteal $(ARGS)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Needs root, buildah and docker-registry; see CONTRIBUTING.md.
test-image: setup
	DISPATCHER_TEST_IMAGE=1 .venv/bin/pytest tests/fleets/gce/test_image_build.py

# Spends up to a dollar in the file's project, unless ARGS=--emulate; see docs/cloud.md.
smoke: setup
	exec .venv/bin/python scripts/smoke.py $(ARGS) -- "$${FILE:?name a cloud file, as in FILE=first.yaml}"

setup: .venv/installed
	@sh scripts/get-redis.sh

# Debian's pip takes twice as long as the pinned one, and either compiles on only one core.
.venv/installed: pyproject.toml constraints.txt
	@echo "Installing measure-dispatcher and its Python packages into .venv"
	@test -x .venv/bin/python || $(PYTHON) -m venv .venv
	@$(INSTALL) pip
	@$(INSTALL) --no-compile --editable ".[dev]"
	@.venv/bin/python -m compileall -qq -j0 -x /tests/ .venv/lib dispatcher measurer gcp
	@touch $@
