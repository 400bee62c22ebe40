"""What a base's owner may do with agents and tokens, on the page's connection and with a token."""

import pytest

import kbfs
from kbfs import Denied, Unknown
from tests.support import call


@pytest.fixture
def admin(store):
    store.seed({"a": "1", "notes/b": "1"}, agents=[])
    store.seed({"plan": "classified"}, "secret", agents=["writer"])
    with kbfs.connect(store.url, author="admin") as admin:
        admin.add_member("pat", "kb", "owner")
        admin.add_member("sam", "secret", "owner")
        yield admin


@pytest.fixture(params=["page", "token"])
def pat(request, admin):
    if request.param == "page":
        return admin.seen_by("pat")
    return request.getfixturevalue("connect")(user="pat")


def bases_of(server, token):
    with kbfs.connect(server.url, token=token) as agent:
        return [each.name for each in agent.bases()]


def test_a_new_agent_has_one_base_now_and_later(store, admin, pat, server):
    pat.link("kb/writer", "kb")
    made = pat.create_token(agent="kb/writer")
    answers = set()
    for name in ("writer", "nobody"):  # another team's, and one that it may yet use
        with pytest.raises(Denied) as refused:
            pat.link(name, "kb")
        answers.add(str(refused.value))
    assert len(answers) == 1
    for who, agent, base in ((admin, "kb/writer", "secret"), (pat, "secret/writer", "kb")):
        with pytest.raises(kbfs.Errno, match="cannot name an agent"):
            who.link(agent, base)
        with pytest.raises(Denied):  # a changed client gets no further
            call(store.database.link, agent, call(store.database.base, base).id, {}, "somebody")
    store.turn("echo in a mount > c", agent="kb/writer")
    with kbfs.connect(server.url, token=made.token) as agent, agent.tools("kb/writer") as run:
        run.append("kb/a", "2")
    assert admin.stat("kb/a").author == "kb/writer" and bases_of(server, made.token) == ["kb"]
    lasting = admin.create_token(agent="kb/writer")
    admin.delete_base("kb")
    admin.create_base("kb")
    admin.link("kb/writer", "kb")
    assert bases_of(server, made.token) == bases_of(server, lasting.token) == []


def test_a_person_manages_only_their_own_and_their_agents_tokens(admin, pat):
    admin.link("writer", "kb")
    admin.link("secret/own", "secret")
    admin.add_member("pat", "secret", "editor")
    pat.link("kb/own", "kb")
    grants = [{"owner": True}, {"user": "sam"}, {"agent": "writer"}, {"agent": "secret/own"}]
    for grant in (*grants, {"user": "pat"}):
        with pytest.raises(Denied):
            pat.create_token(**grant)
    others = [admin.create_token(**grant).id for grant in grants]
    own = [admin.create_token(user="pat").id, pat.create_token(agent="kb/own").id]
    listed = {each.id for each in pat.tokens()}
    assert listed >= {*own} and not listed & {*others}
    for id in others:
        with pytest.raises(Unknown):
            pat.revoke_token(id)
    assert [pat.revoke_token(id).maker for id in own] == [None, "pat"]
    assert {each.id for each in admin.tokens()} & {*own, *others} == {*others}


@pytest.mark.parametrize("role", ["editor", None])
def test_a_token_ends_with_its_maker_s_role(admin, server, role):
    pat = admin.seen_by("pat")
    pat.link("kb/own", "kb")
    made, stays = pat.create_token(agent="kb/own"), admin.create_token(agent="kb/own")
    admin.add_member("pat", "kb", role) if role else admin.remove_member("pat", "kb")
    with pytest.raises((Denied, Unknown)):
        pat.unlink("kb/own", "kb")
    admin.add_member("pat", "kb", "owner")
    with pytest.raises(Denied, match="was revoked"):
        bases_of(server, made.token)
    assert bases_of(server, stays.token) == ["kb"]


def test_a_token_lasts_no_longer_than_the_one_that_made_it(admin, connect):
    admin.link("kb/own", "kb")
    assert connect(user="pat", expires=60).create_token(agent="kb/own", expires="never").expires


def test_an_unlink_is_taken_back_with_its_terms_unless_the_store_s_owner_made_it(admin, pat):
    before = admin.link("writer", "kb", review=True, write=["notes"], folder="ours")
    for options in ({"as_before": True}, {}):
        pat.unlink("writer", "kb")
        assert pat.unlinked("kb") == ["writer"]
        assert pat.link("writer", "kb", **options) == before
    pat.configure_base("kb", max_size=99)
    log = [(each.author, each.type, each.changed) for each in pat.settings_log("kb", limit=2)]
    assert log == [("pat", "base.configured", ["max_size"]), ("pat", "link.created", [])]
    for first in (admin, pat):
        first.unlink("writer", "kb")
        if first is pat:
            admin.unlink("writer", "kb")
        assert pat.unlinked("kb") == []
        with pytest.raises(Denied):
            pat.link("writer", "kb", as_before=True)
        assert admin.link("writer", "kb", as_before=True) == before
    admin.unlink("writer", "kb")
    assert admin.link("writer", "kb").write is None


def test_a_pinned_link_comes_back_pinned_or_not_at_all(admin):
    admin.create_snapshot("kb", "then")
    before = admin.link("writer", "kb", at="then")
    admin.unlink("writer", "kb")
    assert admin.link("writer", "kb", as_before=True) == before
    admin.unlink("writer", "kb")
    admin.delete_snapshot("kb", "then")
    with pytest.raises(Unknown, match="no longer kept"):
        admin.link("writer", "kb", as_before=True)
