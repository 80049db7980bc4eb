PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable
CONDA = micromamba create --yes --prefix $(CURDIR)/$@ --channel conda-forge

.PHONY: run test quick setup servers lint

run: .venv/.installed
	$(BIN)/sag-tui watch --env babyai

test: .venv/.installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal

quick: .venv/.installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m 'not slow'

# Adds the linters, BFCL and ALFWorld, which needs a C++ compiler.
setup: .venv/.installed-dev

# The model servers that the tests start. Each has an environment to itself, since their builds of ggml clash.
servers: .servers/llama.cpp .servers/llama-cpp-python .servers/ollama

.servers/llama.cpp .servers/ollama:
	$(CONDA) '$(@F)=*=cpu*'

.servers/llama-cpp-python:
	$(CONDA) $(@F) 'llama.cpp=*=cpu*'

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' || \
		{ echo "sag-tui needs Python 3.11 to 3.13. Name one, as in: make PYTHON=python3.12" >&2; exit 2; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	$(BIN)/python -m pip install --no-deps bfcl-eval==2026.3.23
	@touch $@ .venv/.installed
