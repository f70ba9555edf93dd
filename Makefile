PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint install mirror

run: $(VENV)/.installed
	$(BIN)/ralfit run $(ARGS)

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/.installed-dev mirror
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .installed && $(abspath $(BIN))/lint-imports ../pyproject.toml --no-cache
	$(BIN)/mypy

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
