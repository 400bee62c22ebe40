import pytest

import kbfs


@pytest.fixture
def api(store):
    with kbfs.connect(store.url) as opened:
        yield opened


@pytest.fixture
def run(store, api):
    store.seed({"list": "milk\neggs\n", "dir/a.md": "# A\n", "dir/sub/b.md": "# B\n"})
    with api.tools("ann") as run:
        yield run
