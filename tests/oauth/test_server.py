"""What `kbfs serve` tells a client about signing in, and which options it refuses."""

import httpx2
import pytest

from tests.oauth.provider import ANN, free_port, new_key
from tests.support import wait_for

METADATA = "/.well-known/oauth-protected-resource"


def get(url):
    return httpx2.get(url, trust_env=False, timeout=60)


def ask_both(server, token=None):
    """The answers of /mcp and of the API."""
    headers = {"accept": "application/json, text/event-stream"}
    headers |= {"authorization": f"Bearer {token}"} if token else {}
    with httpx2.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60) as client:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        return client.post("/mcp", json=request), client.get("/api/v1/bases")


def test_each_way_in_takes_a_good_token_and_says_what_is_wrong_with_another(store, provider, serve):
    provider.start()
    server = serve()
    for token in (provider.token(), store.token(user=ANN)):
        assert [answer.status_code for answer in ask_both(server, token)] == [200, 200]
    challenge = f'Bearer resource_metadata="{provider.origin}{METADATA}/mcp", scope="openid email"'
    for answer in ask_both(server):
        assert (answer.status_code, answer.headers["www-authenticate"]) == (401, challenge)
    bad = {
        "opaque": "2YotnFZFEjr1zCsicMWpAA",
        "not signed": provider.token(key=new_key("first")),
        "algorithm": provider.token(algorithm="none"),
        "another issuer": provider.token(iss="other"),
        "another audience": provider.token(aud="other"),
        "somebody else's": provider.token(email_verified=False),
        "expired": provider.token(exp=1),
    }
    for why, token in bad.items():
        for answer in ask_both(server, token):
            assert answer.status_code == 401 and why in answer.text
            assert answer.headers["www-authenticate"] == f'{challenge}, error="invalid_token"'
        assert server.log().count(why) == (why != "expired") and token not in server.log()
    for answer in ask_both(server, provider.token("eve@example.com")):
        assert answer.status_code == 403 and "kbfs member add" in answer.text


@pytest.mark.long
def test_a_provider_that_is_down_is_no_fault_of_the_token(store, provider, serve):
    server = serve()
    for answer in ask_both(server, provider.token()):
        assert answer.status_code == 503 and "www-authenticate" not in answer.headers
    assert all(answer.is_success for answer in ask_both(server, store.token(user=ANN)))
    provider.start()
    assert all(answer.is_success for answer in ask_both(server, provider.token()))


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
    for answer in ask_both(server):
        assert answer.status_code == 401 and "metadata" not in answer.headers["www-authenticate"]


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
