import pytest

FILES = {"a.md": "a\n", "b.md": "b\n", "d/x.md": "x\n", "d/y.md": "y\n", "e/z.md": "z\n"}


@pytest.fixture
def files(store):
    store.mode = "copy"
    store.seed(FILES)
    return dict(FILES)


@pytest.fixture
def copy(store, files):
    return store.mount()
