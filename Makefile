# Each target does its own set-up, in .venv. Set PYTHON to choose the interpreter, and ARGS to pass arguments.
BIN := .venv/bin

.PHONY: demo test lint test-agents stress bench fuzz simulate planted

demo: .venv/.base
	@$(BIN)/wireprune demo

test: .venv/.dev
	$(BIN)/python -m pytest -q -n auto --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy --strict --platform linux
	$(BIN)/mypy --strict --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --strict --platform win32 --cache-dir .mypy_cache/win32

test-agents: .venv/.dev
	sh tests/agents/run.sh $(ARGS)

stress: .venv/.dev
	$(BIN)/python -m tests.stress $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m tests.bench $(ARGS)

simulate: .venv/.dev
	$(BIN)/python -m tests.simulation $(ARGS)

planted: .venv/.dev
	$(BIN)/python -m tests.planted $(ARGS)

fuzz: .venv/.dev
	$(BIN)/python -m pip install -q atheris
	$(BIN)/python -m tests.fuzz $(ARGS)

$(BIN)/python:
	@python=$$(PYTHON="$(PYTHON)" sh .ci/find-python) && "$$python" -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	@echo "Installing wireprune in .venv"
	@$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[shift]' || \
		$(BIN)/python -m pip install -q --disable-pip-version-check -e .  # the extra has no wheel for some systems
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	@echo "Installing wireprune and its test tools in .venv"
	@$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/.base
