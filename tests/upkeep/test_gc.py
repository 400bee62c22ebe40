"""What gc erases when nobody has asked for it, and what it and `doctor` name."""

from importlib import resources

import pytest

from kbfs.admin import pruning
from kbfs.store.reader import Reader
from tests.store.psql import Agent
from tests.support import call


@pytest.fixture(autouse=True)
def history(store):
    """A base with three versions, of which two were replaced 100 and 10 days ago."""
    store.seed({"f": "1"})
    store.put("f", "2")
    store.put("f", "3")
    store.sql("update kbfs.bases set created_at = now() - interval '2 days'")
    store.sql(
        "update kbfs.history set at = now() - (array[200, 100, 10])[revision] * interval '1 day'"
    )


def versions(api):
    return [each.version for each in api.versions("kb/f")]


def a_week_passes(store):
    store.sql("update kbfs.bases set gc_waits_until = gc_waits_until - interval '7 days'")
    store.sql("update kbfs.upkeep set done_at = done_at - interval '7 days', due_at = now()")


def doctor(store):
    (check,) = (each for each in store.json("doctor", code=None) if each["check"] == "upkeep")
    return check["ok"], check["detail"]


def test_a_shorter_retention_can_be_taken_back_for_a_week(store, api):
    store.cli("put", "kb/f", "--expect", "1", stdin="refused", code=3)
    api.resolve(1, "stored")
    assert "for a week" in store.cli("base", "set", "kb", "--retention", "0").err
    assert api.upkeep() == [("kb", "gc", None)]
    call(pruning.prune, store.do(Reader.open, "kb"))  # as a turn that had begun before the change
    assert (versions(api), len(store.conflicts(closed_too=True))) == ([1, 2, 3], 1)
    assert doctor(store)[0] and "was shortened" in doctor(store)[1]
    store.cli("base", "set", "kb", "--retention", "30d")
    a_week_passes(store)
    store.cli("put", "kb/g", stdin="by an agent", env=Agent(store).env)
    store.cli("ls", "kb")
    assert versions(api) == [1, 2, 3]
    store.cli("put", "kb/h", stdin="by the owner")
    assert (versions(api), api.upkeep()) == ([2, 3], [])


def test_a_retention_from_before_the_upgrade_waits_for_the_owner(store, api):
    store.sql("update kbfs.bases set retention = '1 day'")
    migrations = resources.files("kbfs.store") / "sql/migrations"
    (migration,) = (each for each in migrations.iterdir() if each.name.endswith("_upkeep.sql"))
    store.sql(migration.read_text().splitlines()[-1])
    a_week_passes(store)
    api.upkeep()
    assert versions(api) == [1, 2, 3]
    is_ok, detail = doctor(store)
    assert is_ok and "`kbfs gc --base kb`" in detail
    store.cli("gc", "--base", "kb")
    assert (versions(api), doctor(store)) == ([3], (True, "Nothing is behind or blocked."))


def test_gc_and_doctor_name_what_keeps_the_horizon_back(store, api):
    api.link("eve", "kb", review=True)
    store.turn("echo proposed > new", "eve")
    store.turn("rm f")
    live = store.mount("bob")
    store.put("f", "4")
    api.configure_base("kb", retention=0)
    said = store.cli("gc").err
    for words in ("`kbfs proposals show 1`", "`kbfs holds show 1`", f"run {live.run}, live"):
        assert words in said and words in doctor(store)[1]
    assert doctor(store)[0]
    store.sql("update kbfs.proposals set at = now() - interval '2 days'")
    assert not doctor(store)[0]
    live.unmount()
    api.reject(1)
    api.dismiss_hold(1)
    assert (store.json("gc")[0]["blocked"], versions(api)) == ([], [4])


def test_doctor_tells_when_nobody_has_done_the_upkeep(store, api):
    store.sql("update kbfs.bases set retention = '30 days', created_at = now() - interval '9 days'")
    is_ok, detail = doctor(store)
    assert not is_ok and "has been due since" in detail
    assert store.json("upkeep") == [{"base": "kb", "job": "gc", "error": None}]
    assert doctor(store)[0] and versions(api) == [2, 3]


def test_old_events_go_too(store, api):
    store.sql("update kbfs.new_events set at = now() - interval '31 days'")
    assert (None, "gc", None) in api.upkeep()
    left = store.sql("select type from kbfs.events union all select type from kbfs.new_events")
    assert left == [("link.created",)] * 2 and api.events().items == []
