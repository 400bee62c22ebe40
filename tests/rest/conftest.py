import contextlib

import httpx2
import pytest


@pytest.fixture
def server(store):
    store.seed({"a.md": "one\n", "d/b.md": "two\n"})
    return store.serve()


@pytest.fixture
def client(store, server):
    """Gives a client of the API, with a new token of this grant."""
    with contextlib.ExitStack() as stack:

        def open_one(at=server, token=None, **grant):
            headers = {"authorization": f"Bearer {token or store.token(**grant)}"}
            made = httpx2.Client(
                base_url=f"{at.url}/api/v1", headers=headers, trust_env=False, timeout=60
            )
            return stack.enter_context(made)

        yield open_one


@pytest.fixture
def owner(client):
    return client(owner=True)
