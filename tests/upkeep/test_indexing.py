"""A base gets its index by itself, unless its owner has dropped it."""

import errno
import math

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from kbfs.store.index import keep_indexing
from kbfs.store.writer import Writer
from tests.faults.test_connection import come_back, holding
from tests.store.psql import Agent
from tests.support import errno_of, wait_for

LARGE = {f"{n}.md": f"note {n}" for n in range(1000)}


def has_index(store):
    return bool(store.sql("select from kbfs.indexes"))


@pytest.fixture
def upgraded(store):
    """A large base with no index, and no word from its owner about one."""
    store.seed(LARGE)
    store.sql("delete from kbfs.index_choices")


def test_import_gives_one_to_a_base_that_needs_it_and_drop_is_remembered(store, api, tmp_path):
    (folder := tmp_path / "long").mkdir()
    for n in range(99):
        (folder / f"{n}.bin").write_bytes(b"\0" * 90_000)
    store.cli("import", "kb", folder)
    assert not has_index(store)
    (folder / "last").write_text("walrus")
    store.cli("import", "kb", folder)
    assert api.unindexed("kb") == 0
    store.cli("index", "kb", "--drop")
    store.seed({"more": "text"})
    store.turn("echo 1 > by-an-agent")
    for command in (("import", "kb", folder), ("search", "walrus", "kb"), ("upkeep",)):
        store.cli(*command)
    assert not has_index(store) and api.lags() == []
    store.cli("index", "kb")
    store.sql("delete from kbfs.indexes")
    assert api.upkeep() == [("kb", "index", None)] and api.unindexed("kb") == 0


def test_only_the_owner_s_slow_search_builds_it_and_says_so(store, api, upgraded):
    assert "lacks 1,000 documents" in api.lags()[0].sentence
    agent = Agent(store)
    store.cli("search", "note", "kb", env=agent.env)
    for command in (("ls", "kb"), ("cat", "kb/1.md"), ("grep", "note 7", "kb"), ("runs",)):
        store.cli(*command)
    assert "owner" in store.cli("upkeep", env=agent.env, code=1).err
    assert not has_index(store) and store.sql("select from kbfs.upkeep") == []
    assert "Indexing: 1,000 of 1,000" in store.cli("search", "note", "kb").err
    assert (api.unindexed("kb"), api.lags()) == (0, [])


def test_an_agent_s_run_builds_it_in_the_background(store, api, upgraded):
    store.mount(env=Agent(store).env)
    wait_for(lambda: api.unindexed("kb") == 0)


def test_a_run_that_makes_a_base_large_starts_it(store, api):
    store.seed(dict([*LARGE.items()][:990]))
    mount = store.mount(env=Agent(store).env)
    mount.sh("for n in $(seq 10); do echo $n > new$n; done")
    wait_for(lambda: api.unindexed("kb") == 0)


def test_a_commit_that_is_confirmed_only_after_an_outage_is_taken_in(store, api, proxy):
    store.seed({"f": "old\n"})
    store.cli("index", "kb")
    mount = store.mount(env={"KBFS_DATABASE_URL": proxy.url, "KBFS_TIMEOUT": "2"})
    proxy.cut_answer_to(b'"action":"change"', stay_down=True)
    text = "walrus\n" * 20_000  # enough for indexing to be due
    assert errno_of((mount.kb / "f").write_text, text) == errno.EIO
    assert api.unindexed("kb") == 1
    come_back(proxy, mount)
    mount.unmount()
    assert (store.text("f"), api.unindexed("kb")) == (text, 0)


def test_an_idle_run_sets_no_timer_for_it(store):
    """Thousands of runs that each woke once a second would keep a host busy."""

    async def seconds_until_it_wakes(writer):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_indexing, writer)
            await wait_all_tasks_blocked()
            assert nursery.child_tasks
            seconds = trio.lowlevel.current_statistics().seconds_to_next_deadline
            nursery.cancel_scope.cancel()
        return seconds

    store.seed({"a.md": "a"})
    base = store.do(lambda database: database.base("kb"))
    assert trio.run(seconds_until_it_wakes, Writer(store.database, base, "idle")) == math.inf


def test_a_turn_does_not_wait_for_a_backlog(store, api, upgraded):
    """Every step on the index now hangs, so a turn that waited for one would never end."""
    store.sql("select kbfs.start_index(1)")
    with holding(store, "lock table kbfs.index_words"):
        store.turn("echo 1 > new")
        assert api.unindexed("kb") == 1001
