# Every target sets up what it needs. To choose the interpreter: make test PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := -m pip --disable-pip-version-check

CHECK_PYTHON = $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	echo "goldgate needs Python 3.11 or later, but $(PYTHON) gives: $$($(PYTHON) --version 2>&1)"; \
	echo "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2

.PHONY: demo test lint constraints

demo: $(VENV)/.installed
	@$(BIN)/goldgate demo
	@echo "To put goldgate on your PATH first: . $(BIN)/activate"

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n auto

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Run this with Python 3.11, the oldest supported, so that the pins suit them all.
constraints:
	@$(CHECK_PYTHON)
	@set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(PYTHON) -m venv "$$work"; \
	"$$work/bin/python" $(PIP) install --quiet --no-compile '.[dev]'; \
	echo '# The versions that goldgate is tested with. Written by `make constraints`.' >"$$work/pins"; \
	"$$work/bin/python" $(PIP) freeze --exclude goldgate >>"$$work/pins"; \
	cp "$$work/pins" constraints.txt

$(BIN)/pip:
	@$(CHECK_PYTHON)
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python $(PIP) install --quiet -c constraints.txt -e .
	@$(BIN)/python -m compileall -q src
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python $(PIP) install --quiet -c constraints.txt -e '.[dev]'
	@$(BIN)/python -m compileall -q src
	@touch $@ $(VENV)/.installed
