import pytest

from kbfs import AsyncStore
from tests.oauth.provider import ANN, IdentityProvider


@pytest.fixture
def provider(tmp_path):
    """It is not started yet."""
    provider = IdentityProvider(tmp_path)
    yield provider
    provider.stop()


@pytest.fixture
def serve(store, provider):
    """Starts a replica that trusts the provider, on a store in which Ann edits `kb`."""
    store.seed({"a.md": "one\n"})
    store.api(AsyncStore.add_member, ANN, "kb", role="editor")

    def start(*flags, port=provider.server_port, **variables):
        env = {"KBFS_OAUTH_ISSUER": provider.issuer} | variables
        return store.serve("--public-url", provider.origin, *flags, port=port, env=env)

    return start
