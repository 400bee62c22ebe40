"""A reader with a cursor misses nothing, and is told if gc has passed it."""

import asyncio
import contextlib
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import pytest

import kbfs
from tests.support import wait_for

MANY = """select kbfs.add_event('base.changed', 'x', $1, jsonb_build_object('revision', n))
          from generate_series(1, $2) n"""


@contextlib.contextmanager
def uncommitted(store, query):
    with asyncio.Runner() as loop:
        connection = loop.run(asyncpg.connect(store.url))
        loop.run(connection.execute(f"begin; {query}"))
        yield
        loop.run(connection.execute("commit"))
        loop.run(connection.close())


def test_an_open_transaction_delays_only_its_own_event(store, api, news):
    api.create_base("slow")
    api.create_base("kb")
    news()
    with uncommitted(store, """select kbfs.configure_base(1, '{"max_size": 9}', 'late')"""):
        api.write("kb/a", b"1")
        assert [each.type for each in news()] == ["base.changed"]
    assert [each.author for each in news()] == ["late"]
    assert news() == []


def test_no_writer_waits_for_a_reader_that_is_numbering(store, api, news):
    api.create_base("kb")
    with uncommitted(store, "select kbfs.number_events()"):
        api.write("kb/a", b"1")
        api.purge("kb/a")
        api.delete_base("kb")
    assert [each.revision for each in news()] == [None, 1, 2, None]


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
@pytest.mark.long
def test_readers_beside_writers_all_get_every_event_once_in_one_order(store, api, isolation):
    ((name,),) = store.sql("select current_database()")
    store.sql(f"alter database {name} set default_transaction_isolation = '{isolation}'")
    bases, saves = ["a", "b", "c", "d"], 40
    for base in bases:
        api.create_base(base)
    start = api.events(after="now").next

    def write(base):
        with kbfs.connect(store.url) as own:
            for number in range(saves):
                own.write(f"{base}/{number}", b"x")

    def read(limit):
        found, cursor = [], start
        with kbfs.connect(store.url) as own:

            def has_all():
                nonlocal cursor
                items, cursor = own.events(after=cursor, limit=limit)
                found.extend(items)
                return len(found) >= len(bases) * saves

            wait_for(has_all, 60)
        return found

    with ThreadPoolExecutor(8) as threads:
        readers = threads.map(read, (3, 7, 1000))
        list(threads.map(write, bases))
        first, *others = readers
    assert others == [first, first] and first == api.events(after=start, limit=1000).items
    for base in bases:
        assert [each.revision for each in first if each.base == base] == [*range(1, saves + 1)]


def test_pages_filters_and_the_present_past_many_events(store, api):
    api.create_base("busy")
    store.sql(MANY, 1, 11_000)
    api.create_base("kb")
    assert [each.base for each in api.events(types=["base.created"]).items] == ["busy", "kb"]
    store.sql(MANY, 1, 6000)
    now = api.events(after="now")
    assert now.items == [] and api.events(after=now.next) == now
    api.write("kb/a", b"1")
    (event,) = api.events(after=now.next).items
    first = api.events(base="kb", limit=1)
    assert first.next == first.items[0].cursor
    assert api.events(base="kb", after=first.next) == ([event], event.cursor)


def test_a_deleted_base_has_its_last_events_told_and_is_then_an_error(api):
    api.create_base("kb")
    stream = api.follow_events(base="kb")
    api.delete_base("kb")
    assert next(stream).type == "base.deleted"
    with pytest.raises(kbfs.Unknown, match="no base"):
        next(stream)


def test_gc_prunes_old_events_and_a_cursor_behind_them_is_an_error(store, api):
    api.create_base("kb")
    behind = api.events().next
    store.sql(MANY, 1, 10_500)
    caught_up = api.events(after="now").next
    store.sql("update kbfs.events set at = at - interval '31 days'")
    api.write("kb/a", b"1")
    api.gc("kb")
    assert api.events(after=behind).items
    api.gc()
    assert [each.author for each in api.events().items] == ["olga"]
    assert api.events(after=caught_up) == api.events()
    for read in (api.events, api.follow_events):
        with pytest.raises(kbfs.Unknown, match="pruned"):
            read(after=behind)
    assert "pruned" in store.cli("events", "--after", behind, code=1).err


def test_gc_prunes_events_that_nobody_has_read(store, api):
    api.create_base("kb")
    store.sql("update kbfs.new_events set at = at - interval '31 days'")
    api.gc()
    assert store.sql("select from kbfs.events union all select from kbfs.new_events") == []


def test_who_changed_a_setting_is_kept_as_long_as_the_base(store, api):
    def after_a_month():
        api.events()
        store.sql("update kbfs.events set at = at - interval '31 days'")
        api.gc()
        assert api.events().items == []
        assert (0,) not in store.sql("select kbfs.due_for_gc(30 * 86400)")

    api.create_base("kb")
    api.link("ann", "kb")
    api.configure_base("kb", max_size=99)
    after_a_month()
    log = [(each.author, each.type) for each in api.settings_log("kb")]
    assert log == [("olga", "base.configured"), ("olga", "link.created")]
    api.delete_base("kb")
    after_a_month()
    assert store.sql("select from kbfs.events") == []


def test_bad_input(store, api):
    for options in (
        {"after": ""},
        {"after": "-1"},
        {"after": "9" * 19},
        {"limit": 0},
        {"types": []},
        {"types": ["hold."]},
    ):
        with pytest.raises(kbfs.Invalid):
            api.events(**options)
    for options in ({"after": 1}, {"types": "hold"}, {"base": 1}):
        with pytest.raises(TypeError):
            api.events(**options)
    for options in ({"after": "9" * 18}, {"base": "none"}):
        with pytest.raises(kbfs.Unknown):
            api.events(**options)
    for *words, code in (
        ("--backlog", 2),
        ("--follow", "--type=x", 1),
        ("--follow", "--base=x", 1),
    ):
        assert store.cli("events", *words, code=code).out == ""


def test_the_command_lists_and_follows(store, api):
    assert store.json("events") == [] and "no events" in store.cli("events").err
    api.create_base("kb")
    api.write("kb/\x1b[2J", b"1")
    with pytest.raises(kbfs.Refused):
        api.write("kb/\x1b[2J", b"2", expect=9)
    store.sql(MANY, 1, 1000)
    events = api.events(limit=2000).items
    assert store.json("events") == [each.as_json() for each in events]
    (line,) = store.cli("events", "--type", "conflict").out.splitlines()
    assert line.startswith(events[2].cursor) and "conflict.opened  olga  kb/" in line
    assert "\x1b" not in line
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    for number, (flags, old) in enumerate(
        ((("--after", events[-2].cursor), events[-1:]), ((), []))
    ):
        with store.start("events", "--follow", "--json", *flags, **pipes) as child:
            try:
                assert b"Following" in child.stderr.readline()
                api.create_base(f"new{number}")
                lines = [json.loads(child.stdout.readline()) for _ in range(len(old) + 1)]
                assert lines[:-1] == [each.as_json() for each in old]
                assert lines[-1]["base"] == f"new{number}"
                child.send_signal(signal.SIGINT)
                assert child.wait() == 130
            finally:
                child.kill()
