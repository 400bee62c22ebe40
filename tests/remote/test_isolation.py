"""What one request or one token cannot do to the others."""

import contextlib
import socket

import pytest

from kbfs import AsyncStore, Denied, KbfsError
from kbfs.model.access import Viewpoint
from kbfs.model.schema import FORMAT
from kbfs.store import runs
from kbfs.store.calls import CALLS, seen_from
from kbfs.store.http import protocol
from tests.support import call, wait_for

IN_A_TRANSACTION = """select from pg_stat_activity
    where datname = current_database() and state like 'idle in%'"""


def test_a_request_that_postgres_rejects_spoils_no_connection(store, client):
    store.seed({"a": "1"})
    database = client(store.token(owner=True))

    async def badly_seen():
        with seen_from(Viewpoint("a\0", "viewer")):
            await database.bases()

    for bad in (badly_seen, lambda: database.node_at(1, "no id", "a"), lambda: database.commit([])):
        with pytest.raises(KbfsError):
            call(bad)
        assert call(database.check) == []
        assert store.sql(IN_A_TRANSACTION) == []


def test_a_narrow_token_cannot_reach_past_its_bases_through_links_runs_or_people(
    store, client, connect
):
    store.seed({"a": "1"}, read_only=True)
    store.seed({"a": "1"}, "hidden", agents=["eve"])
    for person, role in (("pat", "owner"), ("vic", "viewer")):
        store.api(AsyncStore.add_member, person, "kb", role)
    for api in (connect(user="pat"), connect(owner=True, bases=["kb"])):
        assert api.link("ann", "kb", review=True).review
        for agent, terms in (("eve", {}), ("new", {}), ("ann", {"folder": "hidden"})):
            with pytest.raises(Denied, match="the store's owner"):
                api.link(agent, "kb", **terms)
    vic = connect(user="vic")
    assert vic.seen_by("pat", "owner").bases() == vic.seen_by("nobody", "owner").bases()
    run, _ = call(runs.start, client(store.token(agent="ann")), "mount", agent="ann")
    for grant in (
        {"owner": True, "read_only": True},
        {"owner": True, "bases": ["kb"]},
        {"user": "pat"},
    ):
        with pytest.raises(Denied):
            call(client(store.token(**grant)).finish_run, run)


def test_answers_that_are_not_read_keep_only_their_own_token_waiting(store, server, connect):
    store.seed({"a": b"x" * 200_000})
    body = protocol.request(CALLS["chunks"], None, (1, bytes.fromhex(store.ls()["a"].hash) * 500))
    head = f"POST /store/chunks HTTP/1.1\r\nhost: x\r\nkbfs-format: {FORMAT}\r\n"
    head += (
        f"content-length: {len(body)}\r\nauthorization: Bearer {store.token(agent='ann')}\r\n\r\n"
    )
    with contextlib.ExitStack() as stack:
        lines = [
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            for _ in range(12)
        ]
        for line in lines:
            line.sendall(head.encode() + body)

        # One that waits its turn has had only heartbeats.
        def being_answered():
            return sum(b"xxxx" in line.recv(9999, socket.MSG_PEEK) for line in lines)

        wait_for(lambda: being_answered() == 4)
        assert connect(agent="bob").read("kb/a").version == 1
        assert being_answered() == 4
