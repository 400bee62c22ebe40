"""No move takes folders past the limit, and a base that is past it loses nothing."""

import errno
import os

import pytest

from kbfs.model.change import Changeset, Update
from kbfs.model.errors import Errno
from kbfs.model.nodes import Place
from kbfs.store import runs
from tests.support import call, errno_of

A, B = "/".join("a" * 130), "/".join("b" * 130)
CHAINS = {f"{A}/f": "one", f"{B}/g": "two", "other": "three"}
TOO_DEEP = {f"{A}/f": "one", f"{A}/{B}/g": "two", "other": "three"}


def commit_the_move(store):
    _, (writer,) = store.do(runs.start, "command", bases=["kb"], author="test")
    nodes = call(writer.tree, writer.base.root.id)
    call(writer.commit, Changeset([Update(nodes["b"].id, target=Place(nodes[A].id, "b"))]))


def test_the_command_the_mount_and_the_server_each_refuse_the_move(store):
    store.seed(CHAINS)
    assert "256 deep" in store.cli("mv", "kb/b", f"kb/{A}", code=1).err
    mount = store.mount()
    assert errno_of(os.rename, mount.kb / "b", mount.kb / A / "b") == errno.ENAMETOOLONG
    assert mount.unmount().exit_code == 0
    with pytest.raises(Errno) as refused:
        commit_the_move(store)
    assert refused.value.errno == errno.ENAMETOOLONG
    assert store.texts() == CHAINS


def test_the_limit_is_the_same_for_a_move_and_a_new_folder(store):
    store.seed(CHAINS)
    store.mv("b", f"{A[: 2 * 126]}b")
    foot = f"{A[: 2 * 126]}{B}"
    assert foot.count("/") == 255
    assert "256 deep" in store.cli("put", f"kb/{foot}/more/h", code=1).err
    assert errno_of(os.mkdir, store.mount().kb / foot / "more") == errno.ENAMETOOLONG


def test_folders_that_the_run_has_made_count(store):
    store.seed({f"{A}/f": "one"})
    mount = store.mount()
    mount.sh(f"mkdir -p {B}")
    assert errno_of(os.rename, mount.kb / "b", mount.kb / A / "b") == errno.ENAMETOOLONG


def test_a_move_that_someone_else_has_made_too_deep_is_a_conflict(store, mode):
    store.seed({f"{A}/f": "one", "b/x": "x", "other": "three"})
    mount = store.mount()
    mount.sh(f"mv b {A}/; mv other renamed")
    store.put(f"{B}/g", "two")
    mount.unmount()
    assert store.kinds() == [("stale-rename", "b", "open")]
    assert set(store.ls()) == {f"{A}/f", f"{B}/g", "b/x", "renamed"}


@pytest.mark.parametrize("kind", ["copy", "unwatched"])
def test_a_copy_leaves_such_a_move_out_and_deletes_nothing(store, kind):
    store.seed(CHAINS)
    store.mode = kind
    mount = store.mount()
    mount.sh(f"mv b {A}/")
    assert mount.unmount().failed == [f"kb/{A}/b"]
    again = store.mount(at=mount.root)
    assert (again.sh(f"cat {B}/g"), again.unmount().deleted) == ("two", 0)
    assert store.texts() == CHAINS


def test_a_base_that_is_too_deep_already_opens_exports_and_can_be_mended(store, mode):
    store.seed(CHAINS)
    store.sql("alter function kbfs.check_depth rename to real_check")
    store.sql("create function kbfs.check_depth(bigint, bigint) returns int language sql return 0")
    commit_the_move(store)  # as kbfs 0.1 could
    store.sql("drop function kbfs.check_depth")
    store.sql("alter function kbfs.real_check rename to check_depth")
    at = store.mount_point()
    for _ in range(2):
        mount = store.mount(at=at)
        assert mount.sh(f"cat {A}/{B}/g") == "two"
        assert (mount.unmount().exit_code, store.texts()) == (0, TOO_DEEP)
    assert (store.export() / A / B / "g").read_text() == "two"
    store.put(f"{A}/{B}/g", "edited")
    store.mv(f"{A}/b", f"{A[:-2]}/b")  # still too deep, but less so
    mount = store.mount(at=at)
    mount.sh(f"mv {A[:-2]}/b .")
    assert (mount.unmount().exit_code, store.texts()) == (0, CHAINS | {f"{B}/g": "edited"})
