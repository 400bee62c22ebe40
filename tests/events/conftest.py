import pytest

import kbfs


@pytest.fixture
def api(store):
    with kbfs.connect(store.url, author="olga") as opened:
        yield opened


@pytest.fixture
def news(api):
    """Gives a function that gives the events since its last call, as a reader with a cursor."""
    cursor = None

    def read(**options):
        nonlocal cursor
        items, cursor = api.events(after=cursor, limit=10_000, **options)
        return items

    return read
