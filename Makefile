PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/demo-installed
	$(BIN)/eventlog summary -q fixtures/redmine --by tracker
	$(BIN)/eventlog export fixtures/redmine out/issues.xes.gz
	$(BIN)/eventlog report fixtures/redmine out/report.html

test: $(VENV)/dev-installed
	$(BIN)/pytest

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/dev-installed
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[report]'
	touch $@

$(VENV)/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
