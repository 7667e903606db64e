PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test bench

run: .venv/run
	$(BIN)/pulmonode demo

test: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 3 --dist loadfile

# Every table of docs/performance.md. Needs the full data, the peers that the tests use, and an hour.
SCAN = $(PULMONODE_DATA)/chest/radiogenomics-r01-001
bench: .venv/test
	@test -d "$(SCAN)" || { echo "Set PULMONODE_DATA to the full data: see docs/training.md."; exit 1; }
	$(BIN)/pip install --quiet --editable ".[test,train]" monai
	for name in compute results receive memory console; do $(BIN)/python -m benchmarks.$$name "$(SCAN)" || exit; done
	$(BIN)/python -m benchmarks.scale "$(PULMONODE_DATA)"
	$(BIN)/python -m benchmarks.load "$(SCAN)" 50
	$(BIN)/python -m benchmarks.load "$(PULMONODE_DATA)/chest/qin-lsc-0014" 500
	$(BIN)/python -m benchmarks.faults

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@ .venv/run
