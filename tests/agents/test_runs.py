"""Many runs as tools in one process, and what happens around a run."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

import kbfs
from tests.support import wait_for

BACKENDS = "select count(*) from pg_stat_activity where datname = current_database()"


def test_eight_runs_edit_their_own_lines_of_one_document(store):
    store.seed({"board": "".join(f"run {n}: 0.\n" for n in range(8))})

    def edit(n):
        with kbfs.tools("ann", database_url=store.url) as run:
            for count in range(25):
                run.edit("kb/board", f"run {n}: {count}.", f"run {n}: {count + 1}.")
                run.append("kb/log", f"{n} {count}")
        return run.report.refused

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(edit, range(8))) == [0] * 8
    assert store.text("board") == "".join(f"run {n}: 25.\n" for n in range(8))
    assert sorted(store.text("log").split("\n")) == sorted(
        f"{n} {count}" for n in range(8) for count in range(25)
    )


def test_parallel_calls_of_one_run_all_land_under_asyncio(store):
    store.seed({"f": "".join(f"<{n}>\n" for n in range(30))})

    async def main():
        async with kbfs.tools("ann", database_url=store.url) as run:
            edits = (run.edit("kb/f", f"<{n}>", f"[{n}]") for n in range(30))
            await asyncio.gather(*edits, *(run.read("kb/f") for _ in range(10)))
        return run.report

    assert asyncio.run(main()).exit_code == 0
    assert store.text("f") == "".join(f"[{n}]\n" for n in range(30))


async def test_runs_share_their_connections_and_a_cancelled_one_still_ends(store):
    aside = trio.to_thread.run_sync
    await aside(store.seed, {"keep": "0"} | {f"{n}": "1" for n in range(15)})
    ready = []

    async def turn(n):
        async with kbfs.tools("ann", database_url=store.url) as run:
            await run.delete(f"kb/{n}")
            ready.append(run)
            await trio.sleep_forever()

    before = (await aside(store.sql, BACKENDS))[0][0]
    async with trio.open_nursery() as nursery:
        for n in range(15):
            nursery.start_soon(turn, n)
        await aside(wait_for, lambda: len(ready) == 15)
        assert (await aside(store.sql, BACKENDS))[0][0] <= before + 8
        nursery.cancel_scope.cancel()
    assert [run.report.deleted for run in ready] == [1] * 15
    await aside(wait_for, lambda: store.sql(BACKENDS)[0][0] <= before)


def test_an_edit_is_one_request_and_so_are_the_start_and_the_end(store, api):
    store.seed({"d/a": "0\n"})
    database = api._store._session.database  # noqa: SLF001
    calls = [database.pool.calls]
    with api.tools("ann") as run:
        calls.append(database.pool.calls)
        run.read("kb/d/a")
        before = database.pool.calls
        for n in range(20):
            run.edit("kb/d/a", f"{n}\n", f"{n + 1}\n")
        assert database.pool.calls - before <= 22
        before = database.pool.calls
    assert (calls[1] - calls[0], database.pool.calls - before) == (1, 1)


def test_a_killed_run_leaves_a_hold_which_the_next_one_finds(store):
    store.seed({"a": "1", "b": "2"})
    script = "import kbfs\nwith kbfs.tools('ann') as run:\n run.delete('kb/a'); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], env=store.env, stdin=subprocess.PIPE
    ) as p:
        wait_for(store.journal_size)
        p.kill()
    with kbfs.tools("bob", database_url=store.url) as run:
        assert "Hold 1 keeps back 1 deletion" in run.list()
    assert sorted(store.ls()) == ["a", "b"]


def test_an_outage_gets_a_clear_error_and_a_lost_answer_is_told_later(store, proxy, monkeypatch):
    monkeypatch.setenv("KBFS_TIMEOUT", "1")
    store.seed({"a": "1\n", "b": "2\n"})
    with kbfs.tools("ann", database_url=proxy.url) as run:
        run.read("kb/a")
        proxy.cut_answer_to(b"lands once", stay_down=True)
        with pytest.raises(kbfs.Unavailable, match="read the document to see"):
            run.append("kb/a", "lands once\n")
        assert run.read("kb/a") == "     1\t1"
        assert "try again" in run.call("read", {"path": "kb/b"}).text
        assert run.call("write", {"path": "kb/c", "content": "3"}).is_error
        proxy.down = False
        wait_for(lambda: not run.call("read", {"path": "kb/b"}).is_error)
        assert "kb/a that got no answer was stored" in run.edit("kb/b", "2", "two")
    assert store.texts() == {"a": "1\nlands once\n", "b": "two\n"}
    assert run.report.failed == ["kb/c"]


def test_a_credential_reaches_only_its_links_and_a_removed_link_nothing(store):
    store.seed({"a": "1", "b": "2"})
    store.seed({"plan": "classified"}, "secret", agents=["bob"])
    url = store.json("agent", "credential", "ann")["url"]
    with pytest.raises(kbfs.Denied), kbfs.tools("bob", database_url=url):
        pass
    with kbfs.tools("ann", database_url=url) as run:
        assert (run.list(), run.grep("classified")) == ("kb/", "No line matches.")
        assert "secret" not in run.glob("**") + run.prompt
        assert run.call("read", {"path": "secret/plan"}).is_error
        assert "Version 1" in run.history("kb/a") and run.edit("kb/a", "1", "one")
        run.delete("kb/b")
        wait_for(store.journal_size)
        store.cli("unlink", "ann", "kb")
        with pytest.raises(kbfs.Denied):
            run.read("kb/a")
    assert store.texts() == {"a": "one", "b": "2"} and len(store.holds()) == 1


def test_a_run_that_may_write_nowhere_offers_only_reading(store, api):
    store.seed({"a": "1"}, read_only=True)
    with api.tools("ann") as run:
        assert [each.name for each in run.definitions] == [
            "list",
            "glob",
            "grep",
            "search",
            "read",
            "history",
        ]
