"""A daemon that forgets every folder as soon as it may still gives the right answers."""

import os

import pytest

from tests.model.driver import Driver
from tests.support import tree, wait_for

FORGETFUL = """
import kbfs.frontends.fuse.forgetting as forgetting
forgetting.MOST_NAMES, forgetting.IDLE = 0, 0.05
"""
FILES = {f"{n % 4}/{n:04}": f"text {n}\n" for n in range(2400)}


@pytest.fixture
def mount(store):
    store.seed(FILES)
    return store.mount(env=store.with_patch(FORGETFUL))


def is_forgotten(mount, descriptor):
    """A descriptor that opens nothing is the one way to reach an inode without its name."""
    os.listdir(mount.kb / "3")
    try:
        os.fstat(descriptor)
    except OSError:
        return True
    return False


def pass_time(mount):
    descriptor = os.open(mount.kb / "2/0002", os.O_PATH)
    try:
        wait_for(lambda: is_forgotten(mount, descriptor))
    finally:
        os.close(descriptor)


def test_what_was_forgotten_comes_back_the_same_or_as_it_is_now(store, mount):
    expected = {path: text.encode() for path, text in FILES.items()} | dict.fromkeys("0123")
    assert tree(mount.kb) == expected
    number = (mount.kb / "0/0000").stat().st_ino
    pass_time(mount)
    store.put("0/0004", "changed")
    store.rm("0/0008")
    mount.sees("0/0008", None)
    del expected["0/0008"]
    assert tree(mount.kb) == expected | {"0/0004": b"changed"}
    assert (mount.kb / "0/0000").stat().st_ino == number


def test_a_save_is_still_checked_against_the_basis(store, mount):
    mount.sh("cat 0/0000 0/0004")
    pass_time(mount)
    store.put("0/0000", "theirs\n")
    mount.sh("echo stale > 0/0000", ok=False)
    mount.sh("echo mine > 0/0004")
    assert (store.text("0/0000"), store.text("0/0004")) == ("theirs\n", "mine\n")


def test_open_files_listings_and_the_journal_are_kept(store, mount):
    mount.sh("mv 1/0001 1/moved")
    with os.scandir(mount.kb / "0") as listing:
        names = [next(listing).name]
        pass_time(mount)
        assert len([*names, *listing]) == 600
    with (mount.kb / "0/0000").open("r+") as file:
        pass_time(mount)
        file.write("TEXT")
    mount.sh("echo more >> 1/moved")
    assert mount.unmount().exit_code == 0
    assert (store.text("0/0000"), store.text("1/moved")) == ("TEXT 0\n", "text 1\nmore\n")


def test_forgetting_frees_the_nodes(store):
    store.seed({"d/f": "1", "d/e/g": "2"})
    driver = Driver(store, "ann")
    assert driver.names("d") == ["e", "f"]
    folder, file = driver.item("d").node.id, driver.item("d/f")
    assert driver.base.table.forget(folder) == [file]
    assert driver.base.workspace.stored(file.node.id) is None
    assert (driver.names("d"), driver.read("d/f")) == (["e", "f"], b"1")
