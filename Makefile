PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint bench

demo: .venv/.demo
	$(BIN)/forkreduce run examples/demo/contract.txt --questions examples/demo/checklist.csv --model offline --out review

test: .venv/.dev
	$(BIN)/pytest

quick: .venv/.dev
	$(BIN)/pytest -q -n auto --dist worksteal -m "not server and not slow"

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA is a folder of CUAD contracts with their labels. Without it the benchmark writes a text of its own.
bench: .venv/.dev .venv-peer/.ready
	$(BIN)/python -m benchmarks.$(if $(DATA),checklist,review) --peer .venv-peer/bin/python $(if $(DATA),--data $(DATA))

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[cli]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

.venv-peer/.ready:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install -q forkreduce==0.2.0 "pydantic-ai-slim[anthropic,openai]"
	touch $@
