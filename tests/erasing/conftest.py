import functools

import pytest

from kbfs import AsyncStore


@pytest.fixture
def api(store):
    """The owner's Python API."""

    class Api:
        def __getattr__(self, name):
            return functools.partial(store.api, getattr(AsyncStore, name))

    return Api()
