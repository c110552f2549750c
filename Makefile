PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-servers lint setup

demo: setup
	$(BIN)/textsift demo

# More processes than cores, since most tests wait for Kafka's timers. They share their bytecode.
test: setup
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 6 --dist loadfile --no-loadscope-reorder -m "not servers"

# The few tests that start three brokers, or Apicurio Registry.
test-servers: setup
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile -m servers \
		tests/daemon/test_chaos.py tests/streams/test_registry_routes.py

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/mypy scripts/kafka  # alone, or it would pass for the kafka package

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "textsift needs Python 3.11 or later; try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --constraints constraints.txt --editable '.[dev]'
	touch $@
