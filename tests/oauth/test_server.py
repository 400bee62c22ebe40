"""What `kbfs serve` tells a client about signing in, and which options it refuses."""

import httpx2
import pytest

from tests.oauth.provider import free_port
from tests.support import wait_for

METADATA = "/.well-known/oauth-protected-resource"


def get(url):
    return httpx2.get(url, trust_env=False)


def test_both_addresses_have_the_metadata(provider, serve):
    server = serve("--oauth-scopes", "api://kbfs/use", port=free_port())
    for path in (METADATA, f"{METADATA}/mcp"):
        answer = get(server.url + path)
        assert answer.headers["access-control-allow-origin"] == "*"
        assert answer.json() == {
            "resource": provider.resource,
            "resource_name": "kbfs",
            "authorization_servers": [provider.issuer],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["api://kbfs/use"],
        }
    assert get(f"{server.url}/.well-known/oauth-authorization-server").status_code == 404
    wait_for(lambda: f"provider {provider.issuer} cannot be fetched" in server.log())


def test_with_no_issuer_discovery_does_not_answer(store):
    server = store.serve()
    for path in (METADATA, f"{METADATA}/mcp", "/.well-known/openid-configuration"):
        assert get(server.url + path).status_code == 404


PUBLIC = "--public-url=https://localhost"


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--oauth-issuer=https://localhost"], "give --public-url"),
        (["--oauth-issuer=https://localhost", "--public-url=http://kb.test"], "give --public-url"),
        ([PUBLIC, "--oauth-issuer=http://id.test"], "give the https:// URL"),
        ([PUBLIC, "--oauth-issuer=localhost"], "give the https:// URL"),
        ([PUBLIC, "--oauth-issuer=https://localhost/.well-known/x"], "give the https:// URL"),
        ([PUBLIC, "--oauth-issuer=https://localhost", '--oauth-scopes=a"b'], "names with spaces"),
        ([PUBLIC, "--oauth-claim=sub"], "give --oauth-issuer"),
    ],
)
def test_options_that_cannot_work_are_refused(store, flags, advice):
    assert advice in store.cli("serve", "--port=0", *flags, code=1).err
