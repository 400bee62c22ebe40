"""A run under review that was taken for dead, and comes back after its proposal has been closed."""

import contextlib
import os
import signal

import pytest

import kbfs
from tests.support import TEXT, wait_for

FILES = {"plan": TEXT, "log": "one\n", "a": "a\n", "b": "b\n"}
BEFORE = """echo two >> log; sed -i 's/line 2$/two/' plan; echo x > temp; mv a moved; rm b
            mkdir empty e; echo 1 > e/new"""
AFTER = """echo three >> log; sed -i 's/^two$/line 2/' plan; rm temp; echo 2 >> e/new
           echo in > empty/in"""
DONE = {"plan": TEXT, "log": "one\ntwo\nthree\n", "moved": "a\n"}
DONE |= {"e/new": "1\n2\n", "empty/in": "in\n"}


@pytest.fixture
def api(store):
    store.seed(FILES)
    with kbfs.connect(store.url) as api:
        yield api


@contextlib.contextmanager
def taken_for_dead(api, mount):
    mount.catch_up()
    os.kill(mount.pid, signal.SIGSTOP)
    try:
        wait_for(api.recover)
        yield
    finally:
        os.kill(mount.pid, signal.SIGCONT)


@pytest.mark.parametrize("meanwhile", ["approved", "approved as a draft", "joined"])
def test_it_proposes_only_what_it_does_afterwards(store, api, meanwhile):
    api.link("ann", "kb", review=True, continues=meanwhile != "approved")
    mount = store.mount(env={"KBFS_LEASE": "1"})
    mount.sh(BEFORE)
    with taken_for_dead(api, mount):
        if meanwhile == "joined":
            store.turn("echo other > other")
        else:
            api.approve(1)
    mount.sh(AFTER)
    mount.unmount()
    (waiting,) = api.proposals()
    assert api.approve(waiting.id).conflicts == []
    assert store.texts() == DONE | ({"other": "other\n"} if meanwhile == "joined" else {})
    assert store.conflicts() == []


def test_what_was_rejected_does_not_come_back_with_a_later_append(store, api):
    api.link("ann", "kb", review=True)
    mount = store.mount(env={"KBFS_LEASE": "1"})
    mount.sh("echo two >> log")
    with taken_for_dead(api, mount):
        api.reject(1)
    mount.sh("echo three >> log")
    api.approve(*mount.unmount().proposals[-1:])
    assert store.text("log") == "one\nthree\n"


def test_a_run_that_ends_before_it_has_renewed_its_lease_joins_its_own_proposal(store, api):
    api.link("ann", "kb", review=True, continues=True)
    store.turn("echo two >> log")
    with api.tools("ann") as run:
        run.append("kb/log", "three\n")
        store.sql(f"select kbfs_api.recover('{{{run.id}}}', '')")
    (waiting,) = api.proposals()
    api.approve(waiting.id)
    assert store.text("log") == "one\ntwo\nthree\n"
