"""What each kind of token may do. Most of these tests make every call of the table."""

import dataclasses
import itertools

import pytest
import trio

from kbfs import AsyncStore, Denied, KbfsError
from kbfs.model.change import Blobs, Changeset, Delete
from kbfs.model.schema import FORMAT
from kbfs.model.tokens import digest
from kbfs.store.calls import CALLS
from kbfs.store.messages import Commit
from kbfs.store.postgres.backend import Postgres
from kbfs.store.runs import start_conversation
from tests.support import call

OF_CONVERSATIONS = [name for name, row in CALLS.items() if row.server_only]
FIRST = "00000000-0000-0000-0000-000000000000"


@dataclasses.dataclass
class Scene:
    """The base `secret`, with one of everything in it, beside `kb`."""

    store: object
    values: dict  # by parameter, or by call and parameter: an argument that aims at `secret`
    marks: list  # an answer that has one of these has told of it

    def attempt(self, database, name):
        """Gives a call's answer or its error. A call with a new parameter fails here."""
        parameters = CALLS[name].signature.parameters
        wanted = {
            each: self.values.get((name, each), self.values.get(each, ...)) for each in parameters
        }
        assert ... not in wanted.values(), f"{name} needs arguments that aim at another's base"
        if "base" in parameters and parameters["base"].annotation is not int:
            wanted["base"] = "secret"
        try:
            return call(getattr(database, name), **wanted)
        except KbfsError as error:
            return error

    def rows(self):
        """Changes if any row is written, but for the leases of the live run and of the server's
        upkeep, and the numbers that any reader gives to events."""
        tables = self.store.sql("select tablename from pg_tables where schemaname = 'kbfs'")
        parts = [
            f"select '{t}', xmin::text from kbfs.{t}"
            for (t,) in tables
            if t not in ("runs", "upkeep", "answers", "new_events", "events", "numbering")
        ]
        parts.append("select id, state || coalesce(token, '') from kbfs.runs")
        parts += [f"select 'event', id::text from kbfs.{t}" for t in ("new_events", "events")]
        return sorted(self.store.sql(" union all ".join(parts)))


@pytest.fixture
def scene(store, server):
    store.seed({"a": "1"}, agents=["ann"])
    store.seed({"plan": "classified", "old": "classified too"}, "secret", agents=["bob"])
    store.api(AsyncStore.link, "eve", "secret", review=True)
    store.api(AsyncStore.build_index, "secret")
    for person, base in (("pat", "kb"), ("sam", "secret")):
        store.api(AsyncStore.add_member, person, base, "owner")
    store.cli("rm", "secret/old")
    store.api(AsyncStore.make_folder, "secret/folder")
    store.cli("put", "secret/plan", "--expect", "7", stdin="classified draft", code=3)
    store.cli("run", "eve", "--at", store.mount_point(), "--", "cp", "secret/plan", "secret/plan2")
    store.cli("run", "bob", "--at", store.mount_point(), "--", "rm", "secret/plan", code=3)
    store.api(AsyncStore.create_snapshot, "secret", "planned")
    live = store.mount("bob")
    base, node = call(store.database.base, "secret"), store.ls("secret")["plan"]
    other = store.api(AsyncStore.create_token, agent="bob")
    talk, _ = store.do(start_conversation, "bob", None, 3600)
    call(store.database.take_turn, talk, "mine", "read", 3600, None)
    store.api(AsyncStore.add_webhook, server.url, types=["base.deleted"], base="kb")
    store.sql("update kbfs.webhooks set claim = null, due_at = now() + '1 day'")  # so it lies still
    sieve = {"folders": [base.root.id], "needles": [b"class".hex()]}
    sieve |= {"ignore_case": False, "names_all": False}
    details = {"client": FORMAT, "mode": "mount", "author": None, "label": None}
    values = {
        "base": base.id,
        "run": live.run,
        "node": node.id,
        "folder": base.root.id,
        "name": "plan",
        "needle": "plan",
        "names": ["plan"],
        "content": node.hash,
        "agent": "bob",
        "user": "sam",
        "role": "viewer",
        "id": other.id,
        "client": FORMAT,
        **dict.fromkeys(("only", "last", "before", "since", "mark", "proposal", "pattern")),
        **dict.fromkeys(("limit", "most", "revision", "upto", "horizon", "sequence", "size"), 100),
        **dict.fromkeys(("after", "skip", "seconds", "after_revision", "mtime"), 0),
        **dict.fromkeys(("closed_too", "ended_too", "finishes", "hurries", "rotate"), True),
        **dict.fromkeys(("live", "is_last"), False),
        "machine": "",
        "dead": [live.run],
        "runs": [live.run],
        "data": b"",
        "after_node": FIRST,
        "start": "",
        "path": "",
        "when": {},
        "folders": [base.root.id],
        "tops": [base.root.id],
        "also": [],
        "nodes": [node.id],
        "hashes": [node.hash],
        "pairs": [("plan", node.hash)],
        "paths": [["plan"]],
        "spellings": [["plan"]],
        "endings": [{"names": ["plan"]}],
        "query": sieve,
        "blobs": Blobs([b"x"]),
        "settings": {"max_size": 5},
        "terms": {"read_only": True},
        "digest": digest("x"),
        "root": FIRST,
        "bases": None,
        "details": details | {"lease": 60, "process": None},
        "grant": {"agent": "bob", "user": None, "bases": None, "read_only": False, "seconds": 9},
        "commits": [Commit(live.run, base.id, 50, 0, Changeset([Delete.of(node)]))],
        "author": "somebody",
        "types": None,
        "webhook": {"url": server.url, "secret": "", "base": "kb", "types": [], "sent": 0},
        "claim": "mine",
        "waiting_too": True,
        "result": {"parts": [], "is_markup": False, "cause": None},
        "turn": "mine",
        "purpose": "change",
        "promise": None,
        "closes": True,
        "is_durable": True,
        "keys": [b"key"],
        "parts": ["part"],
        "values": [b"value"],
        "progress": {"sent": 0, "delivered": True, "error": None, "goes_on": False, "seconds": 0},
        "job": "gc",
        "end": {"is_done": True, "error": None, "seconds": 0},
        ("claim_upkeep", "terms"): {"bases": [base.id], "seconds": 9}
        | {"is_server": False, "insists": True},
        "plan": {"contents": [], "values": {}, "reindexes": True}
        | {key: [] for key in ("withheld", "unstaged", "conversations")},
        ("split", "names"): ["folder"],
        ("split", "name"): "apart",
        ("base", "name"): "secret",
        ("create_snapshot", "name"): "later",
        ("delete_snapshot", "name"): "planned",
        ("browse_trash", "after_revision"): 100,
        ("chunks", "hashes"): bytes.fromhex(node.hash),
        ("create_token", "id"): "0" * 12,
        ("entries_in", "folders"): False,
        ("entries_in", "after"): "",
        ("entries_named", "pattern"): "plan",
        ("entries_by_path", "pattern"): "plan",
        ("entries_by_path", "folder"): "",
        ("paths", "folders"): [(base.root.id, 1)],
        ("ranked", "query"): {"query": "classified", "limit": 9}
        | {key: [] for key in ("exact", "folders", "hidden", "places", "own")},
        ("start_run", "run"): "0" * 16,
        ("survey", "query"): {"nodes": [node.id], "places": []},
        ("trash_named", "names"): {"old": None},
    }
    values |= {(name, "run"): talk for name in OF_CONVERSATIONS}
    values |= {
        (name, each): None
        for name in ("conflicts", "holds", "proposals", "runs")
        for each in ("run", "agent")
    }
    marks = ["'secret", "classified", "plan", "bob", "sam", node.id, node.hash, live.run, other.id]
    store.cli("upkeep")  # or the server would do it meanwhile, and change rows
    return Scene(store, values, marks)


SERVER_S_OWN = ("claim_webhooks", "record_progress", "claim_upkeep", "renew_upkeep", "end_upkeep")
OUTSIDERS = {
    "an agent with no link": {"agent": "ann"},
    "a linked agent, narrowed to another base": {"agent": "eve", "bases": ["kb"]},
    "a person with no role": {"user": "pat"},
    "a member, narrowed to another base": {"user": "sam", "bases": ["kb"]},
    "the owner, narrowed to another base": {"owner": True, "bases": ["kb"]},
}


def test_no_call_tells_of_a_base_that_the_token_lacks_or_changes_it(store, scene, client):
    clients = {who: client(store.token(**grant)) for who, grant in OUTSIDERS.items()}
    before = scene.rows()
    for who, database in clients.items():
        for name in CALLS:
            answer = scene.attempt(database, name)
            if name == "own_token":
                assert (answer.agent, answer.user) == (*map(OUTSIDERS[who].get, ("agent", "user")),)
            elif not isinstance(answer, KbfsError):
                assert not [mark for mark in scene.marks if mark in repr(answer)], (who, name)
                is_its_base = CALLS[name].signature.parameters.get("base")
                assert not is_its_base or is_its_base.annotation is not int, (who, name)
            assert scene.rows() == before, (who, name)


def test_no_call_tells_a_pinned_agent_of_what_came_later(store, scene, client):
    """It is pinned to the empty base. It names the base by its own id, and by the snapshot's."""
    store.api(AsyncStore.link, "ann", "secret", at=0)
    store.cli("upkeep")  # as in the scene
    credential = Postgres(store.api(AsyncStore.credential, "ann"))
    databases = client(store.token(agent="ann")), credential
    ids = scene.values["base"], call(credential.base, "secret").id
    marks = [mark for mark in scene.marks if mark != "'secret"]
    before, answered = scene.rows(), set()
    for database, base, name in itertools.product(databases, ids, CALLS):
        scene.values["base"] = base
        if not isinstance(answer := scene.attempt(database, name), KbfsError):
            assert not [mark for mark in marks if mark in repr(answer)], (name, answer)
            parameter = CALLS[name].signature.parameters.get("base")
            assert base < 0 or not parameter or parameter.annotation is not int, name
            answered.add(name)
    credential.close()
    assert scene.rows() == before
    assert answered >= {"nodes_in", "chunks", "ranked", "history", "sifted_by_index", "stops"}


def test_the_same_calls_all_work_for_the_owner(store, scene, client):
    """Otherwise the test above could pass for the wrong reason."""
    database = client(store.token(owner=True))
    last = ["stage", "commit", "outcome", "finish_run", "summary", "recover", "link", "unlink"]
    last += ["split", "purge", "delete_base"]
    told = set()
    for name in [*(each for each in CALLS if each not in last), *last]:
        answer = scene.attempt(database, name)
        may_fail = name in ("commit", *SERVER_S_OWN, *OF_CONVERSATIONS)
        assert may_fail or not isinstance(answer, KbfsError), (name, answer)
        told |= {mark for mark in scene.marks if mark in repr(answer)}
    assert told == set(scene.marks)


@pytest.mark.parametrize("holder", [{"owner": True}, {"agent": "bob"}, {"user": "sam"}], ids=str)
def test_no_call_changes_anything_with_a_token_for_reading(store, scene, client, holder):
    database, before = client(store.token(**holder, read_only=True)), scene.rows()
    assert "plan" in repr(scene.attempt(database, "nodes_in"))
    for name in CALLS.keys() - {"start_run"}:
        scene.attempt(database, name)
        assert scene.rows() == before, name


def test_no_call_takes_a_token_that_has_ended(store, scene, client):
    expired, revoked = (store.api(AsyncStore.create_token, owner=True) for _ in range(2))
    clients = {"has expired": client(expired.token), "was revoked": client(revoked.token)}
    assert all(call(each.bases) for each in clients.values())  # the server now knows them
    store.sql("update kbfs.tokens set expires_at = now() where id = $1", expired.id)
    store.cli("token", "revoke", revoked.id)
    clients["does not know"] = client(f"kbfs_{'0' * 12}_{'0' * 48}")
    before = scene.rows()
    for words, database in clients.items():
        for name in CALLS:
            answer = scene.attempt(database, name)
            is_refused = isinstance(answer, Denied) and words in str(answer)
            assert is_refused or name in OF_CONVERSATIONS, (name, answer)
    assert scene.rows() == before


def test_an_agent_makes_none_of_the_owner_s_calls_on_its_own_base(store, scene, client):
    database = client(store.token(agent="bob"))
    for name in (name for name, row in CALLS.items() if row.owner_only and not row.server_only):
        assert isinstance(scene.attempt(database, name), Denied), name


def test_not_even_the_owner_s_token_makes_the_server_s_own_calls(store, scene, client):
    database = client(store.token(owner=True))
    for name in SERVER_S_OWN:
        assert isinstance(scene.attempt(database, name), Denied), name


def test_only_the_server_keeps_conversations_and_only_for_their_holders(store, scene, client):
    owner, revoked = store.token(owner=True), store.api(AsyncStore.create_token, agent="bob")
    store.cli("token", "revoke", revoked.id)
    others = [*OUTSIDERS.values(), {"agent": "bob", "read_only": True}, {"user": "sam"}]
    tokens = [*(store.token(**grant) for grant in others), revoked.token]
    credential = Postgres(store.api(AsyncStore.credential, "bob"))
    before = scene.rows()
    for name in OF_CONVERSATIONS:
        assert "no such call" in str(scene.attempt(client(owner), name)), name
        for database in (credential, *(store.database.as_token(digest(each)) for each in tokens)):
            assert isinstance(scene.attempt(database, name), Denied), name
    credential.close()
    assert scene.rows() == before
    for name in OF_CONVERSATIONS:
        assert not isinstance(
            scene.attempt(store.database.as_token(digest(owner)), name), KbfsError
        )


def test_a_pooled_connection_carries_no_caller_on_to_the_next(store, scene, client):
    grants = {"kb": {"agent": "ann"}, "secret": {"user": "sam"}, "kb secret": {"owner": True}}
    clients = {seen: client(store.token(**grant)) for seen, grant in grants.items()}

    async def ask(seen, database):
        for _ in range(40):
            assert [each.name for each in await database.bases()] == seen.split()
            with pytest.raises(KbfsError):
                await database.base("absent")

    async def at_once():
        async with trio.open_nursery() as nursery:
            for each in [*clients.items()] * 3:
                nursery.start_soon(ask, *each)

    call(at_once)


def test_a_person_has_their_role_and_signs_with_their_name(store, connect):
    store.seed({"a": "1", "b": "2"}, review=True)
    store.turn("echo proposed > c")
    store.cli("put", "kb/a", "--expect", "7", stdin="refused", code=3)
    pat = connect(user="pat").acting_as("somebody else")
    assert pat.bases() == []
    store.api(AsyncStore.add_member, "pat", "kb", "viewer")
    assert pat.read("kb/a").text == "1"
    with pytest.raises(Denied):
        pat.write("kb/a", b"2", expect=1)
    store.api(AsyncStore.add_member, "pat", "kb", "editor")
    pat.write("kb/a", b"2", expect=1)
    run = pat.versions("kb/a")[-1].run
    owners = [
        lambda: pat.undo(run),
        lambda: pat.resolve(1, "stored"),
        lambda: pat.approve(1),
        lambda: pat.configure_base("kb", max_size=99),
        lambda: pat.link("bob", "kb", read_only=True),
        lambda: pat.create_snapshot("kb", "monday"),
        lambda: pat.link("bob", "kb", at="monday"),
        lambda: pat.link("bob", "kb", unpin=True),
        lambda: pat.delete_snapshot("kb", "monday"),
        lambda: pat.empty("kb"),
    ]
    for work in owners:
        with pytest.raises(Denied):
            work()
    store.api(AsyncStore.add_member, "pat", "kb", "owner")
    for work in owners:
        work()
    assert pat.proposal(1).decider == "pat"
    assert {each.agent for each in pat.runs()[-8:]} == {"pat", "ann (approved by pat)"}
    for work in (pat.gc, pat.webhooks, lambda: pat.delete_base("kb"), pat.tools("ann").__enter__):
        with pytest.raises(Denied):
            work()


def test_a_run_has_only_its_token_s_bases(store):
    store.seed({"a": "1"})
    store.seed({"plan": "classified"}, "secret")
    store.go_remote(agent="ann", bases=["kb"], read_only=True)
    mount = store.mount()
    assert mount.bases == ["kb"] and mount.sh("cat a") == "1"
    assert "Read-only file system" in mount.sh("echo 2 > a", ok=False)
    assert mount.unmount().exit_code == 0
    assert "another agent" in store.cli("mount", "bob", store.mount_point(), code=1).err
