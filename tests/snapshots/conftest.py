import pytest

import kbfs


@pytest.fixture
def api(store):
    with kbfs.connect(store.url) as api:
        yield api
