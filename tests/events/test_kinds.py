"""Each kind of event, with its author and its fields, and who may see it."""

import contextlib

import pytest

import kbfs
from kbfs.api.store import store_on
from kbfs.model.tokens import digest
from tests.support import call, wait_for


def told(events, *fields):
    return [(each.type, *(getattr(each, name) for name in fields)) for each in events]


def refuse(api, ref="kb/a"):
    with pytest.raises(kbfs.Refused) as caught:
        api.write(ref, b"classified\n", expect=99)
    return caught.value.conflict


def test_a_base_s_life(api, news):
    api.create_base("kb")
    api.create_base("kb", exist_ok=True)
    api.acting_as("pat").write("kb/a", b"classified")
    api.configure_base("kb", max_delete="20%", deny=["Acme Corp"], block_secrets=False)
    api.configure_base("kb", max_delete="20%")
    api.empty("kb")
    run = api.runs()[0].id
    api.delete_base("kb")
    events = news()
    assert told(events, "author", "base", "revision", "changed") == [
        ("base.created", "olga", "kb", None, None),
        ("base.changed", "pat", "kb", 1, None),
        ("base.configured", "olga", "kb", None, ["deny", "max_delete"]),
        ("base.changed", "olga", "kb", 2, None),
        ("base.deleted", "olga", "kb", None, None),
    ]
    assert events[1].run == run and "Acme" not in repr(events) and "classified" not in repr(events)


def test_links_members_tokens_and_credentials(api, news):
    api.create_base("kb")
    api.make_folder("kb/notes")
    news()
    for terms in ({}, {}, {"review": True, "write": ["notes"], "folder": "mine"}):
        api.link("ann", "kb", **terms)
    for role in ("viewer", "viewer", "owner"):
        api.add_member("pat", "kb", role)
    api.remove_member("pat", "kb")
    token = api.create_token(agent="ann")
    for _ in range(2):
        api.revoke_token(token.id)
        api.credential("ann")
    for _ in range(2):
        api.revoke_credential("ann")
    api.unlink("ann", "kb")
    events = news()
    assert told(events, "base", "agent", "changed", "user", "role", "token") == [
        ("link.created", "kb", "ann", None, None, None, None),
        ("link.changed", "kb", "ann", ["folder", "review", "write"], None, None, None),
        ("member.added", "kb", None, None, "pat", "viewer", None),
        ("member.changed", "kb", None, None, "pat", "owner", None),
        ("member.removed", "kb", None, None, "pat", None, None),
        ("token.created", None, "ann", None, None, None, token.id),
        ("token.revoked", None, "ann", None, None, None, token.id),
        ("credential.created", None, "ann", None, None, None, None),
        ("credential.revoked", None, "ann", None, None, None, None),
        ("link.removed", "kb", "ann", None, None, None, None),
    ]
    assert {each.author for each in events} == {"olga"}


def test_conflicts_holds_and_proposals_name_who_opened_and_who_decided(store, api, news):
    store.seed({"a": "1", "b": "2"})
    api.link("bob", "kb", review=True)
    news()
    conflict = refuse(api.acting_as("pat"))
    api.resolve(conflict, "stored")
    held = store.turn("rm a b")
    api.dismiss_hold(1)
    proposed = [store.turn(f"echo 3 > {name}", "bob") for name in "cd"]
    api.approve(1)
    api.reject(2, "classified")
    events = news()
    assert told(events, "author", "agent", "state") == [
        ("conflict.opened", "pat", "pat", "open"),
        ("conflict.decided", "olga", "pat", "resolved"),
        ("hold.opened", "ann", "ann", "open"),
        ("run.ended", "ann", "ann", "finished"),
        ("hold.decided", "olga", "ann", "dismissed"),
        *[("proposal.opened", "bob", "bob", "open"), ("run.ended", "bob", "bob", "finished")] * 2,
        ("proposal.decided", "olga", "bob", "approved"),
        ("base.changed", "bob (approved by olga)", None, None),
        ("proposal.decided", "olga", "bob", "rejected"),
    ]
    assert (events[0].conflict, events[0].base, events[0].path) == (conflict, "kb", "a")
    assert (events[2].hold, events[2].run, events[3].bases) == (1, held, ["kb"])
    assert (events[-1].proposal, events[-1].run) == (2, proposed[1])
    assert "classified" not in repr(events)


def test_a_retried_conflict_and_a_killed_run(store, api, news):
    store.seed({"a": "1\n", "b": ""})
    mount = store.mount()
    store.put("a", "1\n2\n")
    news()
    mount.sh("echo mine > a", ok=False)
    mount.sh("cat a; printf 'mine\\n2\\n' > a; rm b")
    wait_for(store.journal_size)
    mount.kill()
    stream = api.follow_events(types=["run", "hold"])
    assert told(news(types=["conflict"]), "author", "state") == [
        ("conflict.opened", "ann", "open"),
        ("conflict.decided", "ann", "retried"),
    ]
    assert told([next(stream), next(stream)], "run", "state") == [
        ("run.ended", mount.run, "interrupted"),
        ("hold.opened", mount.run, "open"),
    ]


def test_a_run_that_was_taken_for_dead_comes_back(store, api, news):
    store.seed({})
    with api.tools("ann") as run:
        news()
        call(store.database.recover, [run.id], None)
    assert told(news(), "state") == [
        ("run.ended", "interrupted"),
        ("run.resumed", "running"),
        ("run.ended", "finished"),
    ]


@pytest.mark.parametrize("erase", ["purge", "delete_base"])
def test_an_erased_path_is_in_no_event(store, api, erase):
    store.seed({"classified": "1"})
    refuse(api, "kb/classified")
    assert "classified" in repr(api.events().items)
    refuse(api, "kb/classified")
    api.purge("kb/classified") if erase == "purge" else api.delete_base("kb")
    rows = store.sql(
        "select e::text from kbfs.events e union select e::text from kbfs.new_events e"
    )
    events = api.events().items
    assert "classified" not in repr((rows, events))
    assert [each.conflict for each in events if each.conflict] == [1, 2]
    assert events[-1].type == ("base.changed" if erase == "purge" else "base.deleted")


def test_each_reader_sees_only_what_it_may(store, api):
    store.seed({"a": "1"})
    store.seed({"plan": "1"}, "secret", agents=["bob"])
    api.link("bob", "kb", review=True)
    api.add_member("pat", "kb", "viewer")
    store.turn("echo 2 > a", "bob")
    api.write("kb/a", b"3", expect=1)
    api.approve(1)  # it clashes, which makes a conflict of bob's
    refuse(api)
    refuse(api, "secret/plan")

    def holder(**grant):
        return store_on(store.database.as_token(digest(store.token(**grant))), None)

    def seen(events):
        shown = {name for each in events for name in each.bases or [each.base]}
        kinds = {(each.type.partition(".")[0], each.agent) for each in events}
        return shown, kinds - {("base", None), ("run", "bob"), ("conflict", "olga")}

    bobs = {("link", "bob"), ("proposal", "bob"), ("conflict", "bob")}
    everyones, members = bobs | {("link", "ann")}, {("member", None)}
    for grant, expected in (
        ({"agent": "ann"}, ({"kb"}, {("link", "ann")})),
        ({"agent": "bob"}, ({"kb", "secret"}, bobs)),
        ({"agent": "bob", "bases": ["secret"]}, ({"secret"}, {("link", "bob")})),
        ({"user": "pat"}, ({"kb"}, everyones)),
        ({"user": "nobody"}, (set(), set())),
        ({"owner": True, "bases": ["kb"], "read_only": True}, ({"kb"}, everyones | members)),
    ):
        assert seen(call(holder(**grant).events, limit=1000).items) == expected, grant
    assert seen(api.seen_by("pat").events(limit=1000).items) == ({"kb"}, everyones)
    assert seen(call(holder(owner=True).events, limit=1000).items)[0] == {"kb", "secret", None}
    with contextlib.closing(kbfs.connect(api.credential("ann"))) as ann:
        assert seen(ann.events(limit=1000).items) == ({"kb"}, {("link", "ann")})
        assert [each.agent for each in ann.events(types=["conflict"]).items] == ["olga"]
        with pytest.raises(kbfs.Unknown, match="no base"):
            ann.events(base="secret")


def test_a_person_s_token_signs_with_their_name(store, api, news):
    store.seed({})
    api.add_member("pat", "kb", "owner")
    pat = store_on(store.database.as_token(digest(store.token(user="pat"))), "somebody else")
    news()
    call(pat.configure_base, "kb", max_size=9)
    call(pat.link, "ann", "kb", read_only=True)
    call(pat.unlink, "ann", "kb")
    assert [each.author for each in news()] == ["pat"] * 3
