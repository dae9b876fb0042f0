PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-crewai lint bench

demo: .venv/core
	$(BIN)/memcon demo

test: .venv/dev
	$(BIN)/pytest -n 3 --dist worksteal

test-crewai: .venv-crewai/ready
	CREWAI_STORAGE_DIR="$(CURDIR)/.venv-crewai/data" .venv-crewai/bin/pytest -n 2 tests/adapters/frameworks -k crewai

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python benchmarks/speed/run.py $(CHATS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/core: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable . --requirements pyproject.toml --all-extras --group dev
	touch $@

# CrewAI pins older versions of openai and mcp than our extras need.
.venv-crewai/ready: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python .venv .venv-crewai
	$(BIN)/uv pip install --quiet --python .venv-crewai --editable '.[testing]' 'crewai[anthropic]>=1.15.44' httpx2 pytest-timeout pytest-xdist
	touch $@
