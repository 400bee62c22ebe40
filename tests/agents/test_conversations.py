"""Runs of tools that live in the store. Each `Conversations` here stands for a replica."""

import itertools
import random
import re

import pytest
import trio

from kbfs import AsyncStore, Denied, Unavailable, Unknown
from kbfs.api.conversations import Conversations
from kbfs.api.turns import Turns
from kbfs.frontends.tools.calls import Calls
from kbfs.model.tokens import digest
from kbfs.run import LiveRun
from tests.support import call, wait_for


class Talk:
    """One conversation, whose calls go to two replicas in turn."""

    def __init__(self, store, order=(0, 1), agent_named=None, **grant):
        self.store = store
        self.database = store.database.as_token(digest(store.token(**grant or {"agent": "ann"})))
        replicas = [Conversations(3600), Conversations(3600)]
        self.replicas = itertools.cycle([replicas[each] for each in order])
        self.started = call(replicas[0].start, self.database, agent_named, "a label")
        self.id = self.started.id

    def call(self, name, **arguments):
        return call(next(self.replicas).call, self.database, self.id, name, arguments)

    def ok(self, name, **arguments):
        result = self.call(name, **arguments)
        assert not result.is_error, result.text
        return result.text

    def fails(self, name, **arguments):
        result = self.call(name, **arguments)
        assert result.is_error, result.text
        return result.text

    def rest(self):
        self.store.sql("update kbfs.conversations set called_at = called_at - interval '1 day'")
        assert self.id in call(self.store.database.idle_conversations)
        call(next(self.replicas).rest, self.store.database, self.id)

    def finish(self):
        return call(next(self.replicas).finish, self.database, self.id)

    def is_killed_in(self, monkeypatch, name, **arguments):
        """The call does its work, and its replica is gone before it saves anything."""

        async def until_it_would_save():
            async def stop(_):
                scope.cancel()
                await trio.lowlevel.checkpoint()

            with monkeypatch.context() as patch, trio.CancelScope() as scope:
                patch.setattr(Calls, "settle", stop)
                await next(self.replicas).call(self.database, self.id, name, arguments)
            assert scope.cancelled_caught

        call(until_it_would_save)
        self.store.sql("update kbfs.conversations set turn_until = now()")


@pytest.fixture
def talk(store):
    store.seed({"list": "milk\neggs\n", "a": "1\n", "b": "2\n"})
    return Talk(store)


def state(store, talk):
    return store.api(AsyncStore.run_info, talk.id).state


NAMES = ["a", "b", "c", "d/a", "d/b", "d/e/a", "n/a"]


def random_call(rng, step):
    path, other = (f"kb/{rng.choice([*NAMES, 'd', 'd/e', 'n'])}" for _ in range(2))
    document = f"kb/{rng.choice(NAMES)}"
    return rng.choice(
        [
            *[("read", {"path": document})] * 3,
            ("read", {"path": document, "offset": rng.randint(1, 2), "limit": 1}),
            *[("write", {"path": document, "content": f"top\nw{step % 3}\n"})] * 3,
            ("edit", {"path": document, "old": "top", "new": "up"}),
            ("append", {"path": document, "content": f"line {step}\n"}),
            ("move", {"source": path, "destination": other}),
            ("delete", {"path": path}),
            ("glob", {"pattern": "**"}),
            ("grep", {"pattern": "w|line"}),
        ]
    )


@pytest.mark.parametrize("review", [False, True])
@pytest.mark.parametrize(
    ("seed", "steps"),
    [(0, 25), *(pytest.param(n, 120, marks=pytest.mark.long) for n in (3, 5, 7, 9))],
)
def test_it_answers_as_a_run_in_one_process_does(store, api, seed, steps, review):
    """The same calls and the same outside changes, in two bases that are both called kb."""
    rng, files = random.Random(seed), dict.fromkeys(NAMES[:-1], "top\nend\n")
    for base, agent in (("one", "ann"), ("two", "bob")):
        store.seed(files, base, [agent], folder="kb", review=review)
    talk = Talk(store, order=(0, 1, 1))

    def plain(text):
        """Without the ids and names that differ, nor grep's order, which follows folders' ids."""
        differing = r"(?i)(conflict|proposal|hold) \d+|\b(ann|bob|one|two)\b|\d+:\d+(:\d+)?"
        return sorted(re.sub(differing, "", text).splitlines())

    with api.tools("bob") as run:
        for step in range(steps):
            path, luck = rng.choice(NAMES), rng.random()
            for base in ("one", "two"):
                there = store.ls(base)
                if luck < 0.12 and not any(path.startswith(f"{n}/") for n in store.texts(base)):
                    if path not in there or not there[path].is_folder:
                        store.put(path, f"top\ntheirs {step}\n", base)
                elif 0.12 < luck < 0.15 and path in there:
                    api.remove(f"{base}/{path}", recursive=True)
                elif 0.15 < luck < 0.18 and path in there and "b" not in there:
                    api.move(f"{base}/{path}", f"{base}/b")
            may_rest = step > steps / 2 and luck > 0.85 and state(store, talk) == "running"
            if may_rest and not run.checkpoint().waiting:
                talk.rest()
            name, arguments = random_call(rng, step)
            run.call("list", {}), talk.call("list")  # an edit alone would trust an older poll
            expected, got = run.call(name, arguments), talk.call(name, **arguments)
            assert plain(got.text) == plain(expected.text), (step, name, arguments)
    report = talk.finish()
    for field in ("written", "renamed", "deleted", "refused", "conflicts", "holds", "held"):
        assert getattr(report, field) == getattr(run.report, field), field
    for proposal in (*report.proposals, *run.report.proposals):
        api.approve(proposal, force=True)
    assert store.texts("one") == store.texts("two")
    logs = [
        [(c.kind, c.path, c.state) for c in store.conflicts(True) if c.base == base]
        for base in ("one", "two")
    ]
    assert sorted(logs[0]) == sorted(logs[1])


def test_what_one_conversation_has_read_vouches_for_no_other(store, talk):
    other = Talk(store)
    other.database, other.replicas = talk.database, talk.replicas
    talk.ok("read", path="kb/list")
    call(next(talk.replicas).call, talk.database, None, "read", {"path": "kb/list"})
    assert "none of it" in other.fails("write", path="kb/list", content="rice\n")
    talk.ok("write", path="kb/list", content="tea\n")
    with pytest.raises(Denied):
        call(next(talk.replicas).call, Talk(store, agent="bob").database, talk.id, "list", {})


def test_it_rests_as_a_clean_end_and_wakes_as_the_same_run(store, api, talk):
    before = store.texts()
    talk.ok("read", path="kb/list")
    talk.ok("move", source="kb/a", destination="kb/c")
    talk.ok("delete", path="kb/b")
    call(next(talk.replicas).rest, store.database, talk.id)  # it is not idle yet
    assert store.texts() == before
    talk.rest()
    assert (set(store.ls()), store.holds(), state(store, talk)) == ({"list", "c"}, [], "finished")
    assert "1" in talk.ok("read", path="kb/c") and state(store, talk) == "finished"
    talk.ok("write", path="kb/list", content="rice\n")
    talk.ok("delete", path="kb/c")
    talk.rest()
    assert (store.texts(), store.holds()) == ({"list": "rice\n"}, [])
    api.undo(talk.id)
    assert store.texts() == before


@pytest.mark.parametrize("decision", [None, "dismiss"])
def test_listing_safety_counts_the_whole_conversation(store, api, talk, decision):
    api.configure_base("kb", max_delete=1)
    talk.ok("delete", path="kb/a")
    talk.rest()
    talk.ok("delete", path="kb/b")
    talk.rest()
    (hold,) = store.holds()
    assert (hold.reason, set(store.ls())) == ("max-delete", {"list", "b"})
    told = talk.ok("list", path="kb")
    assert "kb/b" not in told and "owner" in told and store.holds() == [hold]
    if decision:
        api.dismiss_hold(hold.id)
        assert "kb/b" in talk.ok("list", path="kb")
    talk.ok("append", path="kb/list", content="tea\n")
    talk.rest()
    assert [each.reason for each in store.holds()] == ([] if decision else ["max-delete"])
    assert "b" in store.ls()


def test_under_review_each_rest_makes_one_proposal(store, api):
    store.seed({"list": "milk\n", "a": "1\n"}, review=True)
    talk = Talk(store)
    talk.ok("edit", path="kb/list", old="milk", new="rice")
    talk.ok("write", path="kb/new/b", content="2\n")
    talk.ok("delete", path="kb/a")
    assert api.proposals() == []
    talk.rest()
    talk.ok("append", path="kb/list", content="tea\n")
    assert "rice" in talk.ok("read", path="kb/list")
    talk.rest()
    assert [(each.changes, each.interrupted) for each in api.proposals()] == [
        (4, False),
        (1, False),
    ]
    for each in api.proposals():
        api.approve(each.id)
    store.put("list", "rice\ntea\njam\n")
    assert "jam" in talk.ok("read", path="kb/list")
    assert store.texts() == {"list": "rice\ntea\njam\n", "new/b": "2\n"}


def test_a_call_that_is_sent_again_changes_nothing(store, talk):
    for _ in range(2):
        talk.ok("append", path="kb/a", content="x\n")
        talk.ok("append", path="kb/a", content="y\n")
        said = talk.ok("edit", path="kb/list", old="milk", new="milk\ntea")
    assert "repeat=2" in said
    for _ in range(2):
        talk.ok("append", path="kb/a", content="x\n", repeat=2)
    assert (store.text("a"), store.text("list")) == ("1\nx\ny\nx\n", "milk\ntea\neggs\n")
    talk.ok("edit", path="kb/a", old="y\n", new="")
    talk.ok("append", path="kb/a", content="x\n")
    talk.ok("append", path="kb/a", content="y\n")  # this one's text has gone since
    assert store.text("a") == "1\nx\nx\ny\n"
    assert '".."' in talk.fails("append", path="kb/../a", content="x")


@pytest.mark.parametrize(
    ("text", "old", "new", "edited"),
    [
        ("### Title\n", "## Title", "# Title", "## Title\n"),
        ("very very good\n", "very good", "good", "very good\n"),
        ("x\r\ny\r\n", "x\r\n", "x\nz\n", "x\r\nz\r\ny\r\n"),
    ],
)
def test_an_edit_that_leaves_its_old_text_is_made_once(store, talk, text, old, new, edited):
    store.put("a", text)
    talk.ok("edit", path="kb/a", old=old, new=new)
    assert "repeat=2" in talk.ok("edit", path="kb/a", old=old, new=new)
    assert store.text("a") == edited


def test_an_edit_that_was_taken_back_can_be_made_again(store, talk):
    for old, new in (("milk\n", ""), ("eggs", "milk\neggs"), ("milk\n", "")):
        talk.ok("edit", path="kb/list", old=old, new=new)
    assert store.text("list") == "eggs\n"


@pytest.mark.parametrize("review", [False, True])
@pytest.mark.parametrize("is_sent_again", [False, True])
def test_a_replica_that_dies_after_its_commit(store, api, monkeypatch, review, is_sent_again):
    store.seed({"a": "1\n", "b": "2\n", "c": "3\n"}, review=review)
    talk = Talk(store)
    talk.ok("append", path="kb/a", content="first\n")
    talk.ok("delete", path="kb/b")
    talk.is_killed_in(monkeypatch, "append", path="kb/a", content="second\n")
    if is_sent_again:
        talk.ok("append", path="kb/a", content="second\n")
    shown = re.findall(r"\t(.*\n?)", talk.ok("read", path="kb/a") + "\n")
    report = talk.finish()
    for proposal in report.proposals:
        api.approve(proposal)
    text = "1\nfirst\n" + "second\n" * (is_sent_again or not review)
    assert (store.texts(), "".join(shown), report.holds) == ({"a": text, "c": "3\n"}, text, 0)


def test_a_call_that_died_before_it_wrote_is_no_repeat(store, talk, monkeypatch):
    talk.ok("append", path="kb/b", content="x\n")
    store.api(AsyncStore.configure_base, "kb", max_size=3)
    talk.is_killed_in(monkeypatch, "append", path="kb/a", content="too long\n")
    store.api(AsyncStore.configure_base, "kb", max_size=100)
    talk.ok("append", path="kb/a", content="too long\n")
    assert store.text("a") == "1\ntoo long\n"


def test_a_paused_replica_cannot_commit_once_another_has_gone_on(store, talk):
    async def paused(loaded):
        await store.database.pool.rows("update kbfs.conversations set turn_until = now()")
        await Conversations(3600).call(talk.database, talk.id, "list", {})
        return await loaded.toolset.call("append", {"path": "kb/a", "content": "late\n"})

    with pytest.raises(Unavailable, match="gone on without it"):
        call(Turns().take, talk.database, talk.id, "change", paused)
    talk.ok("append", path="kb/a", content="next\n")
    assert store.text("a") == "1\nnext\n"


def test_parallel_calls_on_two_replicas_all_count(store, talk):
    async def one(name, arguments):
        result = await next(talk.replicas).call(talk.database, talk.id, name, arguments)
        assert not result.is_error, result.text

    async def at_once():
        async with trio.open_nursery() as nursery:
            for n in [*range(10)] * 2:
                nursery.start_soon(one, "append", {"path": "kb/log", "content": f"{n}\n"})
            for name in ("a", "b", "list"):
                nursery.start_soon(one, "read", {"path": f"kb/{name}"})

    call(at_once)
    assert sorted(store.text("log").split()) == [str(n) for n in range(10)]
    for name in ("a", "b", "list"):
        talk.ok("write", path=f"kb/{name}", content="new\n")


def test_a_call_costs_two_requests_more_and_saves_only_what_it_learnt(store):
    store.seed({f"d{n}": f"{n}\n" for n in range(30)})
    talk = Talk(store, order=[0])
    for n in range(30):
        talk.ok("read", path=f"kb/d{n}")
    rows = set(store.sql("select key, xmin::text from kbfs.memories"))
    before = store.database.pool.calls
    talk.ok("read", path="kb/d1")
    talk.ok("edit", path="kb/d1", old="1", new="one")
    assert store.database.pool.calls - before == 2 + 3
    assert len(set(store.sql("select key, xmin::text from kbfs.memories")) - rows) == 2


def test_a_person_acts_with_the_roles_that_they_have_now(store, api):
    store.seed({"a": "1\n", "b": "2\n"})
    store.seed({"plan": "x"}, "shown")
    store.seed({"plan": "x"}, "secret")
    with pytest.raises(Unknown, match="role in no base"):
        Talk(store, user="pat")
    api.add_member("pat", "kb", "editor")
    api.add_member("pat", "shown", "viewer")
    talk = Talk(store, user="pat")
    assert talk.ok("list") == "kb/\nshown/ (read-only)"
    assert "read-only" in talk.fails("append", path="shown/plan", content="y")
    talk.ok("append", path="kb/a", content="y")
    assert api.versions("kb/a")[-1].author == "pat"
    talk.ok("delete", path="kb/a")
    talk.ok("delete", path="kb/b")
    talk.rest()
    assert [each.reason for each in store.holds()] == ["would-empty"]
    api.dismiss_hold(store.holds()[0].id)
    talk.ok("delete", path="kb/b")
    api.add_member("pat", "kb", "viewer")
    assert "read-only" in talk.fails("append", path="kb/a", content="z")
    talk.rest()  # as the owner, which must not lend the run its rights
    assert set(store.ls()) == {"a", "b"}
    api.remove_member("pat", "kb")
    talk.fails("read", path="kb/a")


def test_the_owner_starts_one_for_an_agent_and_finishes_it(store, talk):
    with pytest.raises(Unknown, match="name the agent"):
        Talk(store, owner=True)
    talk = Talk(store, agent_named="ann", owner=True)
    assert "knowledge bases are: kb" in talk.started.prompt and len(talk.started.definitions) == 11
    talk.ok("delete", path="kb/a")
    assert talk.finish().deleted == 1 == talk.finish().deleted
    info = store.api(AsyncStore.run_info, talk.id)
    assert (info.agent, info.label, info.state) == ("ann", "a label", "finished")
    with pytest.raises(Unknown, match="has ended"):
        talk.call("list")


def test_purge_erases_what_it_remembers_of_a_refused_text(store, talk):
    def remembers():
        return any(b"hunter2" in value for (value,) in store.sql("select value from kbfs.memories"))

    talk.ok("read", path="kb/a")
    store.put("a", "theirs\n")
    talk.fails("write", path="kb/a", content="hunter2\n")
    assert remembers()
    store.cli("purge", "kb/a", "--yes")
    assert not remembers() and "There is no kb/a" in talk.fails("read", path="kb/a")


def test_revoking_its_token_holds_its_deletions(store, api, talk):
    talk.ok("delete", path="kb/a")
    api.revoke_token(api.tokens()[0].id)
    assert [each.reason for each in store.holds()] == ["interrupted"]
    with pytest.raises(Denied):
        talk.call("list")
    talk.database = Talk(store).database
    talk.ok("append", path="kb/b", content="x\n")
    talk.rest()
    assert [each.reason for each in store.holds()] == ["interrupted"] and "a" in store.ls()


def test_a_hold_that_was_dismissed_while_it_was_interrupted_stays_so(store, api, talk):
    talk.ok("move", source="kb/a", destination="kb/c")
    api.revoke_token(api.tokens()[0].id)
    api.dismiss_hold(store.holds()[0].id)
    talk.database = Talk(store).database
    assert "kb/a" in talk.ok("list", path="kb")
    talk.rest()
    assert (set(store.ls()), store.holds()) == ({"list", "a", "b"}, [])


def test_it_goes_on_after_a_replica_died_halfway_through_its_rest(store, api, talk, monkeypatch):
    async def dies(*_):
        raise Unavailable("gone")

    api.configure_base("kb", max_delete=1)
    talk.ok("delete", path="kb/a")
    talk.ok("delete", path="kb/b")
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(LiveRun, "conclude", dies)
        talk.rest()
    talk.ok("append", path="kb/list", content="tea\n")
    talk.rest()
    assert store.texts() == {"list": "milk\neggs\ntea\n", "a": "1\n", "b": "2\n"}
    assert [(each.reason, each.deletions) for each in store.holds()] == [("max-delete", 2)]


def test_it_is_told_of_a_deletion_that_its_new_scopes_have_dropped(store, api, talk):
    store.put("notes/n", "1\n")
    talk.ok("delete", path="kb/a")
    api.link("ann", "kb", write=["notes"])
    talk.rest()
    assert "This was not done in kb" in talk.ok("list") and "a" in store.ls()
    assert talk.ok("list").count("not done") == 0


def test_it_is_forgotten_after_a_month_and_ends_with_its_basis(store, api, talk):
    talk.ok("read", path="kb/a")
    talk.rest()
    store.put("a", "2\n")
    store.put("a", "3\n")
    api.configure_base("kb", retention=0)
    api.gc()
    with pytest.raises((Unknown, Denied), match=r"start a new one|no such run"):
        talk.call("write", path="kb/a", content="stale\n")
    talk = Talk(store)
    talk.ok("read", path="kb/a")
    talk.rest()
    store.sql("update kbfs.conversations set forget_at = current_date")
    wait_for(lambda: call(store.database.idle_conversations) == [])
    assert store.sql("select from kbfs.memories") == []
