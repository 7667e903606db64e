PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock

.PHONY: run test test-oldest test-deploy bench bench-faults bench-accuracy lock

run: .venv/run
	$(BIN)/pulmonode demo

test: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 3 --dist loadfile

# The tests, with each of the product's own dependencies at the lowest version that pyproject.toml allows.
test-oldest: .venv/test
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --no-deps pyproject.toml > .venv/oldest.txt
	$(BIN)/uv pip install --quiet --python .venv/oldest --constraint .venv/oldest.txt --editable ".[test]"
	.venv/oldest/bin/pytest --numprocesses 3 --dist loadfile

# Boots the units and runs the image. It needs root, and the programs that docs/deployment.md lists.
test-deploy: .venv/test
	CI=true $(BIN)/pytest --verbose tests/deployed/started.py

# Keeps each pinned version that pyproject.toml still allows. To renew all: make lock LOCK_OPTIONS=--upgrade
lock: | .venv/test
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate $(LOCK_OPTIONS) \
		--custom-compile-command "make lock" pyproject.toml --output-file requirements.lock

# Every table of docs/performance.md. Needs the full data, the peers that the tests use, and an hour.
SCAN = $(PULMONODE_DATA)/chest/radiogenomics-r01-001
bench: .venv/test
	@test -d "$(SCAN)" || { echo "Set PULMONODE_DATA to the full data: see docs/training.md."; exit 1; }
	$(INSTALL) --editable ".[test,train]" monai
	for name in compute results receive memory console review; do $(BIN)/python -m benchmarks.$$name "$(SCAN)" || exit; done
	for name in worklist quality; do $(BIN)/python -m benchmarks.$$name || exit; done
	$(BIN)/python -m benchmarks.scale "$(PULMONODE_DATA)"
	$(BIN)/python -m benchmarks.load "$(SCAN)" 50
	$(BIN)/python -m benchmarks.load "$(PULMONODE_DATA)/chest/qin-lsc-0014" 500

# The long runs of the node's life cycle, of its faults and of its readers of files.
bench-faults: .venv/test
	for name in life_cycle "life_cycle --without-fixes" faults fuzz; do $(BIN)/python -m benchmarks.$$name || exit; done

# The checks on real CT that need the full data.
bench-accuracy: .venv/test
	for name in lung_masks lesions inserted_tumours effusions lobes pneumonia plausibility advice history priors degrees; do \
		$(BIN)/python -m benchmarks.$$name "$(PULMONODE_DATA)" || exit; done
	$(BIN)/python -m benchmarks.field_cases "$(PULMONODE_DATA)/scans/LIDC-IDRI-0003"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/test: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable ".[test]"
	touch $@ .venv/run
