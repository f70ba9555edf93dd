PYTHON ?= python3
VENV ?= .venv
WHEELS ?= wheels
BIN := $(VENV)/bin

.PHONY: run test lint install mirror gpu-check

run: $(VENV)/.installed
	$(BIN)/ralfit run $(ARGS)

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.installed-dev mirror
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .installed && $(abspath $(BIN))/lint-imports ../pyproject.toml --no-cache
	$(BIN)/mypy

# Offline, with the machine's own Python (3.12 or later) and torch.
# The wheels are those of the dependencies that it lacks.
gpu-check:
	rm -rf .gpu-check build
	$(PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation --no-compile --disable-pip-version-check \
		--ignore-requires-python --target .gpu-check . $(wildcard $(WHEELS)/*.whl)
	PYTHONPATH=$(abspath .gpu-check) $(PYTHON) benchmarks/gpu_check.py $(ARGS)

# The source as a wheel installs it, under the one name ralfit, for the tools that read imports.
mirror:
	rm -rf .installed && mkdir -p .installed/ralfit
	cp -Rp ralfit/. cli deployments flows runtime storage tasks .installed/ralfit

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,harness,4bit,ray]"
	touch $@ $(VENV)/.installed
