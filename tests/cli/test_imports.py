"""What each command imports, since that is most of its time. Each is a new Python, not a fork."""

import re

import pytest

FEATURES = {"kbfs.admin", "kbfs.conflicts", "kbfs.review", "kbfs.sync", "kbfs.settling"}


def imports(store, *args, env=None, **options):
    """The modules that a command has loaded by its end."""
    tell = (
        "import atexit, sys; atexit.register(lambda: print('\\n@', *sys.modules, file=sys.stderr))"
    )
    done = store.cli(*args, env=store.with_fault(tell) | (env or {}), **options)
    return set(re.search("^@ (.*)", done.err, re.MULTILINE)[1].split())


@pytest.fixture(autouse=True)
def base(store):
    store.seed({"a.md": "one word\n"})


def test_a_command_loads_only_its_own_feature(store):
    loaded = imports(store, "blame", "kb/a.md")
    assert "kbfs.history.blame" in loaded
    assert not loaded & (FEATURES | {"kbfs.history.undo", "kbfs.search.operations"})
