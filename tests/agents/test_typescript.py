"""The TypeScript SDK's clients at /mcp, with a bearer token, as the model APIs have one."""

import pytest

from kbfs import AsyncStore
from tests.node.client import PROTOCOLS, Failed, connected

pytestmark = [pytest.mark.long, pytest.mark.parametrize("sdk", PROTOCOLS)]


def test_a_conversation_goes_on_with_a_new_client_at_another_replica(store, sdk):
    store.seed({"a.md": "one\n", "b.md": "unseen\n"})
    token, urls = store.token(agent="ann"), [f"{store.serve().url}/mcp" for _ in range(2)]
    with connected(sdk, urls[0], token) as client:
        assert client.protocol == PROTOCOLS[sdk]
        assert {"start", "read", "write", "edit", "search", "fetch"} <= {*client.tools}
        id = client.start()
        assert "one" in client.call("read", conversation=id, path="kb/a.md")
    with connected(sdk, urls[1], token) as client:
        client.call("write", conversation=id, path="kb/a.md", content="two ✓\n")
        client.call("write", conversation=id, path="kb/b.md", content="lost\n", fails=True)
        # The SDK checks these two against their output schemas.
        (found,) = client.result("search", query="two")["structuredContent"]["results"]
        assert client.result("fetch", id=found["id"])["structuredContent"]["text"] == "two ✓\n"
    assert (store.bytes("a.md"), store.bytes("b.md")) == ("two ✓\n".encode(), b"unseen\n")


def test_a_revoked_token_is_an_error_of_the_transport_and_not_of_a_tool(store, sdk):
    store.seed({"a.md": "one\n"})
    token = store.token(agent="ann")
    with connected(sdk, f"{store.serve().url}/mcp", token) as client:
        store.api(AsyncStore.revoke_token, token)
        with pytest.raises(Failed, match="was revoked"):
            client.result("read", path="kb/a.md")
