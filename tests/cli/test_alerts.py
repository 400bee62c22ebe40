"""Following new conflicts and holds."""

import asyncio
import contextlib
import json
import signal
import subprocess

import asyncpg
import pytest
import trio

import kbfs
from kbfs.conflicts import alerts
from kbfs.events import reading
from tests.support import KBFS, call, wait_for

# Copies the first conflict, in a given state, a number of times.
COPY = """insert into kbfs.conflicts (base_id, run_id, kind, state, path, partial)
          select base_id, run_id, kind, $1, path, false
          from kbfs.conflicts, generate_series(1, $2) where id = 1"""


@pytest.fixture
def api(store):
    for base in ("kb", "other"):
        store.seed({"a": "one\n", "b": ""}, base=base)
        store.put("a", "two\n", base)
    with kbfs.connect(store.url) as opened:
        yield opened


def refuse(api, base="kb"):
    with pytest.raises(kbfs.Refused) as caught:
        api.write(f"{base}/a", b"mine\n", expect=1)
    return caught.value.conflict


@pytest.fixture
def poller(store, monkeypatch):
    """Gives a function that starts following. Its result polls once for each call."""
    monkeypatch.setattr(reading, "_POLL_INTERVAL", 0)

    def start(**options):
        more = store.do(alerts.alerts, **options)
        return lambda: [(each.id, each.state) for each in call(more)]

    return start


@contextlib.contextmanager
def following(store, *flags, env=None):
    """Gives the files of the command's stdout and stderr, once it is ready."""
    out, err = store.folder / "out", store.folder / "err"
    command, env = [KBFS, "conflicts", "--follow", *flags], store.env | (env or {})
    with (
        out.open("w") as stdout,
        err.open("w") as stderr,
        subprocess.Popen(command, env=env, stdout=stdout, stderr=stderr) as child,
    ):
        try:
            wait_for(lambda: "Following" in err.read_text())
            yield out, err
            child.send_signal(signal.SIGINT)
            assert child.wait(20) == 130 and "Traceback" not in err.read_text()
        finally:
            child.kill()


def lines(file, count):
    wait_for(lambda: file.read_text().count("\n") >= count)
    return file.read_text().splitlines()


def test_new_conflicts_and_a_killed_run_s_hold_come_as_json_lines(store, api):
    refuse(api)
    with following(store, "--jsonl", "--base=kb") as (out, _):
        refuse(api, "other")
        number, mount = refuse(api), store.mount()
        mount.sh("rm b")
        wait_for(store.journal_size)
        mount.kill()
        conflict, hold = map(json.loads, lines(out, 2))
    assert conflict == {"type": "conflict"} | api.conflict(number).as_json()
    assert (hold["type"], hold["run"], hold["reason"]) == ("hold", mount.run, "interrupted")


def test_the_backlog_comes_first_in_plain_lines(store, api):
    refuse(api)
    with following(store, "--backlog") as (out, _):
        refuse(api, "other")
        old, new = lines(out, 2)
    assert "Conflict 1 (open): The write to kb/a" in old and "Conflict 2 (open)" in new


def test_an_outage_is_told_and_loses_nothing(store, api, proxy):
    env = {"KBFS_DATABASE_URL": proxy.url, "KBFS_TIMEOUT": "2"}
    with following(store, "--json", env=env) as (out, err):
        refuse(api)
        lines(out, 1)
        # The poll breaks after it has read an event, and before it has the conflict.
        proxy.cut_answer_to(b"kbfs_api.conflicts", stay_down=True)
        refuse(api)
        wait_for(lambda: "cannot be reached" in err.read_text())
        api.resolve(refuse(api), "stored")
        proxy.down = False
        told = [(each["id"], each["state"]) for each in map(json.loads, lines(out, 3))]
    assert told == [(1, "open"), (2, "open"), (3, "resolved")]


def test_each_turn_for_the_worse_is_told_once(store, api, poller):
    poll = poller()
    refuse(api)
    for state, told in (
        ("open", True),
        ("open", False),
        ("overwrote", True),
        ("overwrote", False),
        ("resolved", False),
    ):
        store.sql("update kbfs.conflicts set state = $1", state)
        assert poll() == [(1, state)] * told


def test_a_hold_that_opens_and_closes_between_two_polls_is_told(store, api, poller):
    poll = poller()
    store.turn("rm a b")
    api.dismiss_hold(1)
    assert (poll(), poll()) == ([(1, "dismissed")], [])


def test_an_id_that_commits_late_is_told_and_only_once_beside_a_backlog(store, api, poller):
    refuse(api)
    with asyncio.Runner() as loop:
        slow = loop.run(asyncpg.connect(store.url))
        loop.run(slow.execute("begin"))
        loop.run(slow.execute(COPY, "retried", 1))
        poll = poller(backlog=True)
        refuse(api, "other")
        assert (poll(), poll(), poll()) == ([(1, "open")], [(3, "open")], [])
        loop.run(slow.execute("commit"))
        loop.run(slow.close())
    assert (poll(), poll()) == ([(2, "retried")], [])


def test_a_burst_is_told_whole(store, api, poller):
    refuse(api)
    poll = poller()
    store.sql(COPY, "retried", 600)
    assert poll() + poll() == [(number, "retried") for number in range(2, 602)]
    assert poll() == []


def test_a_run_s_filter_holds_for_open_and_closed_conflicts(store, api, poller):
    poll = poller(run=api.conflict(refuse(api)).run)
    api.resolve(refuse(api), "stored")
    refuse(api)
    store.sql(COPY, "retried", 1)
    store.sql(COPY, "open", 1)
    assert poll() == [(4, "retried"), (5, "open")]


async def test_the_stream_serves_plain_and_async_code(store, api):
    async with kbfs.connect_async(store.url) as opened:
        plain, awaited = api.alerts(), await opened.alerts(base="kb")
        conflict = api.conflict(refuse(api))
        with trio.fail_after(20):
            assert await anext(awaited) == conflict == next(plain)


def test_bad_filters_and_a_deleted_base_are_errors(store, api):
    for *words, code in (
        ("--jsonl", 2),
        ("--backlog", 2),
        ("--follow", "--all", 2),
        ("--follow", "show", "1", 2),
        ("--follow", "--base=none", 1),
        ("--follow", "--run=none", 1),
    ):
        assert store.cli("conflicts", *words, code=code).out == ""
    with pytest.raises(TypeError):
        api.alerts(base=1)
    stream = api.alerts(base="other")
    store.cli("base", "delete", "other", "--yes")
    with pytest.raises(kbfs.Unknown):
        next(stream)
