BIN := .venv/bin
# Where Python may not keep bytecode, each worker compiles the tests and Hypothesis again.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest

.PHONY: setup demo test long compat lint soak cluster matrix bench memory lock

setup:
	@tools/setup.sh

demo: setup
	@tools/demo.sh "$(or $(DIR),docs)"

test:
	@tools/setup.sh --tests
	$(PYTEST) -n 3 --dist worksteal -m 'not long' $(ARGS)

long:
	@tools/setup.sh --tests
	$(PYTEST) -n 3 --dist worksteal -m long $(ARGS)

compat:
	@tools/setup.sh --tests
	@$(BIN)/python -m tools.release
	$(PYTEST) -n 2 --dist loadfile tests/compat $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak:
	@tools/setup.sh --tests
	KBFS_TEST_EXAMPLES=$(or $(EXAMPLES),3000) KBFS_TEST_SEQUENCES=$(or $(SEQUENCES),100000) \
		KBFS_TEST_LINES=5 \
		$(PYTEST) --timeout 0 -n 2 tests/model tests/pure tests/copy/test_refresh.py
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m tools.soak $(ARGS)

cluster:
	@tools/setup.sh --cluster
	$(BIN)/python -m tools.soak --cluster $(ARGS)

matrix:
	@tools/setup.sh --tests
	tools/matrix.sh $(ARGS)

bench:
	@tools/setup.sh --bench
	$(BIN)/python -m tools.bench $(ARGS)

memory: setup
	$(BIN)/python -m tools.memory $(ARGS)

# Needs uv. The file names no index, so it installs from whichever one pip is set up for.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate --output-file tools/requirements.txt pyproject.toml
	uv pip compile --quiet --python-platform linux --python-version 3.11 --no-header --no-annotate \
		--group light --constraint tools/requirements.txt --output-file tools/requirements-light.txt
