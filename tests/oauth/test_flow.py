"""The TypeScript SDK's clients sign in at a real provider, knowing only the address of /mcp."""

import time
from functools import partial
from urllib.parse import parse_qs, urlsplit

import pytest

from kbfs import AsyncStore
from tests.node.client import PROTOCOLS, Failed, connected
from tests.oauth.provider import ANN
from tests.support import wait_for

pytestmark = pytest.mark.long


def signed_in(provider, person, sdk="current"):
    return connected(sdk, provider.resource, browser=partial(provider.sign_in, person=person))


@pytest.mark.parametrize("sdk", PROTOCOLS)
def test_an_editors_conversation_outlasts_their_token_and_the_replica(store, provider, serve, sdk):
    provider.start(seconds=6)
    first, asked = serve(), {}

    def browser(url):
        asked.update(parse_qs(urlsplit(url).query))
        return provider.sign_in(url, ANN)

    def has_refreshed():
        time.sleep(0.2)
        client.call("read", conversation=id, path="kb/new.md")
        return "200 /token refresh_token" in provider.requests()

    with connected(sdk, provider.resource, browser=browser) as client:
        assert client.protocol == PROTOCOLS[sdk]
        assert asked["resource"] == [provider.resource]
        assert asked["code_challenge_method"] == ["S256"]
        assert {"201 /reg", "200 /token authorization_code"} <= {*provider.requests()}
        id = client.start()
        client.call("write", conversation=id, path="kb/new.md", content="new\n")
        assert "one" in client.call("read", conversation=id, path="kb/a.md")
        wait_for(has_refreshed)
        first.stop()
        serve()
        client.call("write", conversation=id, path="kb/a.md", content="two\n")
    assert (store.bytes("a.md"), store.bytes("new.md")) == (b"two\n", b"new\n")
    assert store.sql("select id from kbfs.runs where author = $1", ANN) == [(id,)]
    assert store.json("token", "list", "--all") == []


@pytest.mark.parametrize("sdk", PROTOCOLS)
def test_a_viewer_reads_their_own_bases_and_changes_nothing(store, provider, serve, sdk):
    store.seed({"secret.md": "one\n"}, base="other")
    store.api(AsyncStore.add_member, "vi@example.com", "kb", role="viewer")
    provider.start()
    serve()
    with signed_in(provider, ANN) as ann, signed_in(provider, "vi@example.com", sdk) as viewer:
        assert "write" in ann.tools and "write" not in viewer.tools
        assert "one" in viewer.call("read", path="kb/a.md")
        viewer.call("read", path="other/secret.md", fails=True)
        found = viewer.result("search", query="one")["structuredContent"]["results"]
        assert [each["url"] for each in found] == [f"{provider.origin}/b/kb/files/a.md"]
        for id in (viewer.start(), ann.start()):
            viewer.call("write", conversation=id, path="kb/new.md", content="x", fails=True)
    assert [*store.ls()] == ["a.md"]


def test_signing_in_is_not_enough_without_a_role_or_a_verified_address(store, provider, serve):
    store.api(AsyncStore.add_member, "unverified@example.com", "kb", role="owner")
    provider.start()
    server = serve()
    with pytest.raises(Failed, match="HTTP 403"), signed_in(provider, "eve@example.com"):
        pass
    assert "eve@example.com has signed in, but has no role" in server.log()
    with pytest.raises(Failed, match="401"), signed_in(provider, "unverified@example.com"):
        pass
    assert "unverified@example.com may be somebody else's address" in server.log()
