"""A person who has signed in, as the store sees them."""

import hashlib

import pytest

from kbfs import AsyncStore
from kbfs.api.store import store_on
from kbfs.model.errors import Denied, KbfsError, Unknown
from kbfs.server.callers import Callers, NoRole
from kbfs.server.oauth.provider import Provider
from kbfs.server.oauth.terms import terms_of
from tests.oauth.provider import ANN
from tests.support import call


@pytest.fixture
def replica(store, provider):
    """Makes what one replica has to identify a token with."""
    store.seed({"a.md": "one\n"})
    store.seed({"b.md": "two\n"}, base="other")
    store.api(AsyncStore.add_member, ANN, "kb", role="editor")
    provider.start()

    def new():
        callers = Callers(store.database, 500, Provider(terms_of(provider.origin, provider.issuer)))
        return lambda token: call(callers.identify, f"Bearer {token}")

    return new


def test_a_person_has_their_roles_of_the_moment(store, provider, replica):
    ann = store_on(replica()(provider.token()).database, "somebody else")
    assert [base.name for base in call(ann.bases)] == ["kb"]
    call(ann.write, "kb/new.md", b"mine\n")
    assert store.sql("select author from kbfs.runs where token is not null") == [(ANN,)]
    with pytest.raises(Denied):
        call(ann.create_token, user=ANN)
    store.api(AsyncStore.add_member, ANN, "kb", role="viewer")
    with pytest.raises(KbfsError, match=r"may not write|read-only"):
        call(ann.write, "kb/newer.md", b"mine\n")
    store.api(AsyncStore.remove_member, ANN, "kb")
    with pytest.raises(Unknown):
        call(ann.read, "kb/a.md")


def test_all_of_a_persons_access_tokens_are_one_caller_on_any_replica(store, provider, replica):
    store.api(AsyncStore.add_member, "bob@example.com", "kb", role="viewer")
    one, other = replica(), replica()
    first, refreshed = (one(provider.token(jti=id)) for id in "ab")
    assert refreshed.share is first.share
    assert other(provider.token(jti="c")).token == first.token
    bob = one(provider.token("bob@example.com"))
    assert bob.token.id != first.token.id and bob.share is not first.share
    assert store.sql("select count(*) from kbfs.tokens") == [(2,)]
    with pytest.raises(Denied, match="expired"):
        one(provider.token(exp=1))


def test_a_sign_in_is_no_token(store, provider, replica):
    identify = replica()
    id = identify(provider.token()).token.id
    assert store.json("token", "list", "--all") == []
    assert "take their roles away" in store.cli("token", "revoke", id, code=1).err
    ((length,),) = store.sql("select length(digest) from kbfs.tokens")
    assert length != hashlib.sha256().digest_size
    assert identify(store.token(agent="ann")).token.agent == "ann"


def test_somebody_with_no_role_leaves_no_trace_and_gets_in_once_given_one(store, provider, replica):
    identify, token = replica(), provider.token("eve@example.com")
    with pytest.raises(NoRole, match=r"eve@example\.com has signed in, but has no role"):
        identify(token)
    assert store.sql("select from kbfs.tokens") == []
    store.api(AsyncStore.add_member, "eve@example.com", "kb", role="viewer")
    assert identify(token).token.user == "eve@example.com"
