import contextlib

import pytest

import kbfs
from kbfs.store.http.client import Http
from tests.support import call


@pytest.fixture
def server(store):
    return store.serve()


@pytest.fixture
def connect(store, server):
    """Opens the API through the server, with a new token of this grant."""
    with contextlib.ExitStack() as stack:
        yield lambda **grant: stack.enter_context(
            kbfs.connect(server.url, token=store.token(**grant))
        )


@pytest.fixture
def client(server):
    """Gives the store's calls themselves, as a changed client could make them."""
    opened = []

    def open_one(token, url=server.url, timeout=10):
        opened.append(Http(url, token, timeout, None))
        return opened[-1]

    yield open_one
    for each in opened:
        call(each.aclose)
