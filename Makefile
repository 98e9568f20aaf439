PYTHON ?= python3
VENV ?= .venv
SCENARIO ?= hdd_servo
# The control scenarios that the tests do not run, the longest first.
SCENARIOS = hdd_jitter hdd_resonant conical_tank ph axis quadruple_tank quadruple_tank_nmp dead_time tank dc_motor pendulum
BIN = $(VENV)/bin
# Two processes at a time fill two cores, so further threads of the linear algebra would only spin.
test slow scenarios lowest windows: export OPENBLAS_NUM_THREADS = 1
test slow scenarios lowest windows: export OMP_NUM_THREADS = 1
# The tests start many processes, and without bytecode each would parse the whole package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test slow lint docs figures lowest windows scenarios bench

run: $(VENV)/.has-test
	$(BIN)/python -m fuzzyctl.scenario $(SCENARIO) $(ARGS)

test: $(VENV)/.has-test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

slow: $(VENV)/.has-test $(VENV)/.has-docs
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m slow $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python .ci/typecheck.py

docs: $(VENV)/.has-docs
	$(BIN)/python -m mkdocs build

figures: $(VENV)/.has-test $(VENV)/.has-docs
	REDRAW=1 $(BIN)/python -m pytest tests/test_docs.py -k test_examples
	$(BIN)/python docs/site/rerun_notebook.py

lowest: $(VENV)/.has-lowest
	.ci/lowest $(BIN)/uv $(BIN)/python

windows: $(VENV)/.has-test $(VENV)/.has-lowest
	.ci/windows $(BIN)/uv $(BIN)/python $(ARGS)

scenarios: $(VENV)/.has-test
	printf '%s\n' $(SCENARIOS) | xargs -P 2 -I NAME $(BIN)/python -m fuzzyctl.scenario NAME --out out/NAME

bench: $(VENV)/.has-bench
	for script in $(filter-out %/common.py,$(wildcard benchmarks/*.py)); do $(BIN)/python $$script || exit 1; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fuzzyctl needs Python 3.11+: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

# .has-EXTRA records that the project is installed with that extra.
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
