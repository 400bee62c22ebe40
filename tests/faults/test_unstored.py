"""Every write that was not stored is in the status and the report."""

import pytest

from tests.support import wait_for


@pytest.fixture
def read_only(cluster, store):
    """Makes the database read-only or writable, for open connections too."""
    name = store.sql("select current_database()")[0][0]

    def switch(value):
        cluster.admin(f"alter database {name} set default_transaction_read_only = {value}")
        cluster.admin(
            f"select pg_terminate_backend(pid) from pg_stat_activity where datname = '{name}'"
        )

    store.seed({"a": "old\n", "log": "1\n"})
    yield switch
    switch(False)


def test_a_read_only_database_is_told_in_the_status_and_the_report(store, mode, read_only):
    mount = store.mount()
    read_only(True)
    mount.sh("echo new > a; echo 2 >> log")
    wait_for(lambda: len(mount.status()["notes"]) == 2)
    assert all(words in mount.status()["text"] for words in ("kb/a", "kb/log", "read-only"))
    assert sorted(store.json("unmount", mount.root, code=1)["failed"]) == ["kb/a", "kb/log"]
    assert store.texts() == {"a": "old\n", "log": "1\n"}


@pytest.mark.parametrize("when", ["at once", "at the end"])
def test_the_writes_are_stored_in_order_if_the_database_returns(store, mode, read_only, when):
    mount = store.mount()
    read_only(True)
    mount.sh("echo new > a; echo 2 >> log; echo 3 >> log; echo x > new; echo more >> a")
    wait_for(lambda: len(mount.status()["notes"]) == 3)
    read_only(False)
    if when == "at once":
        wait_for(lambda: mount.status()["notes"] == [])
    assert mount.unmount().exit_code == 0
    assert store.texts() == {"a": "new\nmore\n", "log": "1\n2\n3\n", "new": "x\n"}


def test_a_fragment_is_kept_as_a_conflict_and_never_stored(store, read_only):
    mount = store.mount()
    read_only(True)
    mount.sh("{ /bin/echo first || true; echo second || true; } > a")
    read_only(False)
    assert mount.unmount().failed == ["kb/a"]
    assert (store.text("a"), store.kinds()) == ("old\n", [("unfinished", "a", "open")])


def test_an_append_that_others_have_made_too_large_is_reported(store):
    store.seed({"log": "1\n"})
    store.cli("base", "set", "kb", "--max-size", "20")
    mount = store.mount()
    grow = f"printf %019d 0 | kbfs put kb/log --force --database-url '{store.url}'"
    mount.sh(f"exec 3>> log; {grow}; echo line >&3")
    wait_for(lambda: "kb/log was not stored" in mount.status()["text"])
    report = mount.unmount()
    assert (report.failed, report.exit_code) == (["kb/log"], 1)
    assert "at most 20 bytes" in report.notices[0]
