PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint types benchmark docs site pictures

demo: .venv/installed
	$(BIN)/cohort demo -o demo

test: lint types site
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

types: types-win32 types-darwin
	$(BIN)/mypy

# For other systems only the standard library differs. Leaving the rest out takes seconds instead of minutes.
types-%: .venv/installed
	$(BIN)/mypy --config-file= --platform $* --cache-dir .mypy_cache/$* --no-site-packages --ignore-missing-imports \
		--disable-error-code misc --disable-error-code has-type --disable-error-code call-arg --package cohort

benchmark: .venv/installed
	$(BIN)/python -m tests.benchmarks.accuracy
	$(BIN)/python -m tests.benchmarks.completion
	$(BIN)/python -m tests.benchmarks.quality
	$(BIN)/python -m tests.benchmarks.throughput
	$(BIN)/python -m tests.benchmarks.long_axis
	$(BIN)/python -m tests.benchmarks.reports
	$(BIN)/python -m tests.benchmarks.dashboard
	$(BIN)/python -m tests.benchmarks.large_out
	$(BIN)/python -m tests.benchmarks.soak
	$(BIN)/python -m tests.benchmarks.scale
	$(BIN)/python -m tests.benchmarks.commands

docs: .venv/installed
	$(BIN)/python -m docs.tools.reference

# A link to a page, heading or picture that doesn't exist fails the build.
site: .venv/installed
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/site

pictures: .venv/installed
	$(BIN)/python -m docs.tools.pictures

# uv installs PyTorch's gigabytes in a fraction of pip's time.
.venv/installed: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	$(BIN)/python -m compileall -q cohort kernels reports storage
	touch $@
