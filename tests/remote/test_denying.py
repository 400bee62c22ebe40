"""The server holds a base's rules against a client that does not."""

import pytest

from kbfs import AsyncStore, Blocked, KbfsError
from kbfs.model.change import (
    Amendment,
    Blobs,
    Changeset,
    Create,
    Proposing,
    Refusal,
    Restore,
    Update,
)
from kbfs.model.journal import JournalEntry
from kbfs.model.nodes import CHUNK_SIZE, Content, Place, new_id
from kbfs.model.proposals import Proposed
from kbfs.store import runs
from kbfs.store.writer import commit_together
from tests.support import call

TERM = b" Zanzibar "


def deny(store):
    store.api(AsyncStore.configure_base, "kb", deny=["zanzibar"], block_secrets=True)


def writer_of(store, client, agent="ann"):
    return call(runs.start, client(store.token(agent=agent)), "mount", agent=agent)[1][0]


def test_each_way_to_bring_a_term_in_is_refused(store, client):
    store.seed({"a": "we fly to Zanz", "b": "2", "gone": TERM, "Zanzibar": "1", "old": TERM})
    nodes = store.ls()
    store.rm("gone")
    store.rm("Zanzibar")
    deny(store)
    writer = writer_of(store, client)
    root, term, tail = writer.base.root.id, Content.of(TERM), Content.of(b"ibar now")
    halves = [b"x" * 9 + b" Zan", b"zibar "]
    call(writer.stage, Blobs([halves[0]]))
    pieces = [*map(Content.of, halves)]
    key = b"-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEA7bq3x9k2\n"
    open_one = call(
        writer.commit, Changeset(refusals=[Refusal("deleted", "x", content=nodes["b"].hash)])
    )

    def new(content=None, name="new", kind="document"):
        return [Create(new_id(), Place(root, name), kind, 0o644, 0, content and content.hash)]

    changes = {
        "a text": Changeset(new(term), Blobs([TERM])),
        "a secret": Changeset(new(Content.of(key)), Blobs([key])),
        "a symlink": Changeset(new(term, kind="symlink"), Blobs([TERM])),
        "a name": Changeset(new(name="Zanzibar", kind="folder")),
        "a rename": Changeset([Update(nodes["b"].id, target=Place(root, "zanzibar.md"))]),
        "stored content": Changeset([Update(nodes["b"].id, content=nodes["old"].hash)]),
        "two chunks": Changeset(
            new(Content.joining(pieces)), Blobs(halves[1:], [[each.hash for each in pieces]])
        ),
        "an append": Changeset(
            [Update(nodes["a"].id, content=tail.hash, append=True)], Blobs([b"ibar now"])
        ),
        "a text from the trash": Changeset([Restore(Update(nodes["gone"].id))]),
        "a name from the trash": Changeset([Restore(Update(nodes["Zanzibar"].id))]),
        "a conflict": Changeset(refusals=[Refusal("deleted", "x", content=term.hash)]),
        "a conflict's name": Changeset(refusals=[Refusal("deleted", "Zanzibar")]),
        "more of a conflict": Changeset(
            amendments=[Amendment(open_one.conflicts[0], more=term.hash)]
        ),
    }
    before = store.rows()
    for what, change in changes.items():
        with pytest.raises(Blocked):
            call(writer.commit, change)
            pytest.fail(what)
    gone, halves = nodes["gone"].id, [Content.of(each) for each in (b" Zan", b"zibar")]
    appends = [Update(nodes["b"].id, content=each.hash, append=True) for each in halves]
    with pytest.raises(KbfsError):
        blobs = Blobs([b" Zan", b"zibar"])
        call(commit_together, [(writer, Changeset([each], blobs)) for each in appends])
    for step in (
        Restore(Update(gone.upper())),
        Update(nodes["a"].id.upper(), content=tail.hash, append=True),
    ):
        with pytest.raises(KbfsError):
            call(writer.commit, Changeset([step], Blobs([b"ibar now"])))
    for hash in (term.hash.upper(), "0" * 64):
        with pytest.raises(KbfsError):
            call(writer.commit, Changeset([Update(nodes["b"].id, content=hash)]))
    entry = JournalEntry(
        nodes["b"].id, "document", nodes["b"].place, Place(root, "Zanzibar"), 0, "b"
    )
    call(writer.commit, Changeset(journal={entry.node: entry}))
    assert store.rows() == before


def test_a_proposal_is_held_to_them_too(store, client):
    store.seed({"a": "1"}, review=True)
    deny(store)
    writer, node = writer_of(store, client), new_id()
    for name, data in (("new", TERM), ("Zanzibar", b"fine")):
        target = Place(writer.base.root.id, name)
        proposed = Proposed(node, "document", None, target, 0, name, content=Content.of(data))
        with pytest.raises(Blocked):
            call(
                writer.commit,
                Changeset(blobs=Blobs([data]), proposing=Proposing({node: proposed}, {node})),
            )
        call(writer.commit, Changeset(blobs=Blobs([data]), proposing=Proposing({node: proposed})))
    assert store.sql("select from kbfs.proposed") == []


@pytest.mark.parametrize("review", [False, True])
def test_what_a_client_may_do_under_the_rules_still_lands(store, mode, review):
    """`acme` ends a chunk, and is a whole word in that chunk alone."""
    store.seed({"old": "to Zanzibar\n", "Zanzibar": "1\n", "also Zanzibar": "2\n"}, review=review)
    store.api(AsyncStore.configure_base, "kb", deny=["zanzibar", "acme"])
    large = b" " * (CHUNK_SIZE - 4) + b"acmeless\n" + b"text\n" * 1_000_000
    (store.folder / "large").write_bytes(large)
    store.go_remote(agent="ann")
    mount = store.mount()
    appends = "echo more >> old" if mode == "mount" else "true"
    mount.sh(f"{appends}; mv old moved; rm Zanzibar; cp ../../large .; echo fine > new")
    report = mount.unmount()
    assert report.exit_code == 0, report
    for each in report.proposals:
        assert each and len(store.api(AsyncStore.proposal_details, each).changes) == 4
    assert review or (store.bytes("large") == large and store.text("moved").startswith("to Z"))


def test_a_run_is_told_as_it_would_be_directly(store):
    store.seed({"a": "1"})
    store.go_remote(agent="ann")
    blind = store.with_fault(
        "import trio, kbfs.store.guard as guard\n"
        "guard.check_content = lambda *_, **__: trio.sleep(0)"
    )
    deny(store)
    mount = store.mount(env=blind)
    with pytest.raises(PermissionError):
        (mount.kb / "a").write_bytes(TERM)
    assert mount.unmount().blocked == 1 and store.texts() == {"a": "1"}


@pytest.mark.parametrize("review", [False, True])
def test_a_rule_that_comes_during_a_run_refuses_nothing_that_was_sent(store, review):
    store.seed({"a": "1\n", "b": "2\n", "c": "3\n"}, review=review)
    store.go_remote(agent="ann")
    mount = store.mount()
    mount.sh("echo Zanzibar >> a; mv b Zanzibar; mkdir Zanzibar-too; echo fine >> c")
    deny(store)
    mount.sh("echo fine >> a; mv a moved; echo more >> c; echo new > d")
    report = mount.unmount()
    assert (report.exit_code, report.failed) == (0, []), report
    for each in report.proposals:
        details = store.api(AsyncStore.proposal_details, each)
        assert len(details.changes) == 5 and not details.proposal.interrupted
    assert review or set(store.texts()) == {"moved", "Zanzibar", "c", "d"}


def test_appends_at_once_all_land_under_the_rules(store):
    store.seed({"log": ""})
    deny(store)
    store.go_remote(owner=True)
    mounts = [store.mount(agent) for agent in ("ann", "bob")]
    loop = "for n in $(seq 30); do echo $n >> log; done"
    mounts[0].sh(f"({loop}) & cd '{mounts[1].kb}'; {loop}; wait $!")
    assert sorted(store.text("log").split()) == sorted([str(n + 1) for n in range(30)] * 2)
