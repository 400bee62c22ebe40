#!/usr/bin/env bash
# Runs tests at both ends of what kbfs supports. Postgres and Python come from conda-forge.
#   oldest: Postgres 14, Python 3.11, and each of kbfs's own dependencies at its floor
#   newest: the newest Postgres and Python, and the newest release of every dependency
# LEGS picks legs. Arguments go to pytest, in place of the usual tests.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v micromamba >/dev/null; then
    echo "The matrix needs micromamba on PATH, to fetch Postgres and Python." >&2
    exit 1
fi

# As root, Postgres runs as another user, who may be unable to reach this checkout.
scratch=$(mktemp -d -t kbfs-matrix.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
unset PYTHONDONTWRITEBYTECODE # or each of the many starts of kbfs would compile it all

# leg NAME PYTEST_ARGUMENT...
leg() {
    local home=$scratch/$1 programs resolution
    case $1 in
        oldest) programs=(postgresql=14 python=3.11) resolution=lowest-direct ;;
        newest) programs=(postgresql python) resolution=highest ;;
        *) echo "There is no leg \"$1\"; give oldest or newest." >&2 && exit 1 ;;
    esac
    shift
    micromamba create --quiet --yes --override-channels --channel conda-forge \
        --prefix "$home/conda" "${programs[@]}" uv
    local uv=("$home/conda/bin/uv" --quiet) python=$home/venv/bin/python
    "${uv[@]}" venv --python "$home/conda/bin/python" "$home/venv"
    # What the dependencies need in turn is the newest that fits, as a user would get it.
    "${uv[@]}" pip install --python "$python" --resolution "$resolution" \
        --requirement pyproject.toml --extra anthropic --extra deepagents
    "${uv[@]}" pip install --python "$python" --editable . \
        hypothesis marionette-driver playwright pytest pytest-timeout pytest-trio pytest-xdist

    "$home/conda/bin/postgres" --version
    "$python" --version
    "${uv[@]}" pip freeze --python "$python" --exclude-editable | xargs
    # The test of types needs asyncpg's stubs, which would lift asyncpg off its floor.
    PATH=$home/venv/bin:$home/conda/bin:$PATH "$python" -m pytest \
        --deselect tests/api/test_examples.py::test_the_examples_are_well_typed "$@"
}

failed=()
for name in ${LEGS:-oldest newest}; do
    tests=(tests/store tests/faults tests/api tests/agents)
    # The page and distill are what use the other dependencies.
    [ "$name" != oldest ] || tests+=(tests/web tests/distill tests/cli/test_help.py)
    set +e
    (set -e && leg "$name" "${@:-${tests[@]}}")
    [ $? = 0 ] || failed+=("$name")
    set -e
done
[ ${#failed[@]} = 0 ] || { echo "Failed: ${failed[*]}" >&2 && exit 1; }
