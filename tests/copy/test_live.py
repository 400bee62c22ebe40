"""`--copy --live`: others' changes come into the folder, and no write is lost to that."""

import subprocess
import sys

import pytest
from inotify_simple import INotify, flags

from tests.support import TEXT, tree, wait_for

FILES = {"f": TEXT, "d/a": "a", "d/e/b": "b", "gone/c": "c"}


@pytest.fixture(params=["copy", "unwatched"])
def live(request, store):
    store.seed(FILES)
    store.mode = request.param
    return store.mount("ann", "--live")


def test_edits_new_documents_moves_and_deletions_show_and_nothing_is_written_back(store, live):
    store.put("f", "edited")
    store.put("new/folder/n", "n")
    store.mv("d/e", "new/e")
    store.mv("d/a", "swap")
    store.mv("f", "d/a")
    store.mv("swap", "f")
    store.rm("gone")
    wanted, before = tree(store.export()), store.rows()
    wait_for(lambda: tree(live.kb) == wanted)
    assert (live.unmount().exit_code, store.rows()) == (0, before)
    again = store.mount(at=live.root)
    assert (tree(again.kb), again.unmount().exit_code, store.rows()) == (wanted, 0, before)


def test_a_watcher_of_the_folder_gets_an_event(store, live):
    with INotify() as watcher:
        watcher.add_watch(live.kb, flags.MOVED_TO | flags.CREATE | flags.MODIFY)
        store.put("f", "edited")
        assert [event.name for event in watcher.read(timeout=20_000)] == ["f"]


def test_a_save_that_keeps_their_edit_lands_and_a_stale_one_is_refused(store, live):
    store.put("f", f"{TEXT}theirs\n")
    live.sees("f", f"{TEXT}theirs\n")
    live.sh("echo mine >> f; sed -i 1d f")
    live.catch_up()
    kept = TEXT.removeprefix("line 1\n") + "theirs\nmine\n"
    assert (store.text("f"), store.kinds()) == (kept, [])
    (live.kb / "f").write_text(f"{TEXT}stale\n")
    assert "+theirs" in live.status()["text"]
    assert (live.sh("cat f"), store.text("f"), live.unmount().conflicts) == (kept, kept, 1)


def test_a_file_that_is_being_written_is_left_alone(store, live):
    with (live.kb / "f").open("a") as file:
        store.put("f", f"theirs\n{TEXT}")
        store.put("d/a", "later")
        live.sees("d/a", "later")
        file.write("mine\n")
        file.flush()
        assert (live.kb / "f").read_text() == f"{TEXT}mine\n"
    live.unmount()
    assert [store.refused(each).decode() for each in store.conflicts()] == [f"{TEXT}mine\n"]


def test_what_the_run_has_deleted_or_moved_is_not_brought_back(store, live):
    live.sh("rm -r gone; mv d/a moved")
    live.catch_up()
    store.put("gone/c", "edited")
    store.put("d/a", "edited")
    live.sees("moved", "edited")
    assert set(tree(live.kb)) == {"f", "d", "d/e", "d/e/b", "moved"}
    live.unmount()
    assert (store.kinds(), store.text("moved")) == ([("stale-delete", "gone/c", "open")], "edited")


def test_a_document_that_others_deleted_is_not_written_back_unasked(store, live):
    store.rm("f")
    live.sees("f", None)
    (live.kb / "f").write_text(TEXT)
    live.unmount()
    assert (store.kinds(), "f" in store.ls()) == ([("deleted", "f", "open")], False)


# It runs just before the daemon swaps the file, after every check has passed.
RACE = """
import subprocess
from kbfs.frontends.copy import disk
real = disk.Disk.replace
def replace(self, folder, name, temp, if_there=False):
    if if_there:
        disk.Disk.replace = real
        subprocess.run({script!r}, shell=True, cwd=self.path / "kb", check=True)
    return real(self, folder, name, temp, if_there=if_there)
disk.Disk.replace = replace
"""


@pytest.mark.parametrize("outside", ["edit", "delete"])
@pytest.mark.parametrize("script", ["echo mine >> f", "sed -i '$a mine' f"])
def test_a_write_at_the_very_moment_of_a_refresh_is_kept(store, script, outside):
    store.seed(FILES)
    store.mode = "copy"
    live = store.mount("ann", "--live", env=store.with_patch(RACE.format(script=script)))
    store.put("f", f"theirs\n{TEXT}") if outside == "edit" else store.rm("f")
    (conflict,) = wait_for(store.conflicts)
    assert store.refused(conflict).decode() == f"{TEXT}mine\n"
    assert "was refused" in live.status()["text"]


def test_an_unlink_at_the_very_moment_of_a_refresh_is_not_undone(store):
    store.seed(FILES)
    store.mode = "copy"
    live = store.mount("ann", "--live", env=store.with_patch(RACE.format(script="rm f")))
    store.put("f", "theirs")
    wait_for(lambda: live.status()["journal"])
    assert live.unmount().conflicts == 1
    assert (store.kinds(), store.text("f")) == ([("stale-delete", "f", "open")], "theirs")


APPENDER = """
import sys, time
for n in range(60):
    with open("f", "a") as f:
        f.write(f"{sys.argv[1]} {n}\\n")
    time.sleep(0.013 * (n % 7))
"""


def test_three_busy_copies_lose_no_line(store):
    store.seed({"f": ""})
    store.mode = "copy"
    copies = [store.mount("ann", "--live") for _ in range(3)]
    writers = [
        subprocess.Popen([sys.executable, "-c", APPENDER, str(n)], cwd=copy.kb)
        for n, copy in enumerate(copies)
    ]
    assert [writer.wait() for writer in writers] == [0] * 3
    for copy in copies:
        copy.unmount()
    kept = store.sql("select kbfs.bytes(base_id, content) from kbfs.conflicts where state = 'open'")
    lines = set(store.text("f").splitlines()).union(
        *(data.decode().splitlines() for (data,) in kept)
    )
    assert lines == {f"{who} {n}" for who in range(3) for n in range(60)}


NO_MORE_WATCHES = """
import errno, os, inotify_simple
def refuse(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
inotify_simple.INotify.add_watch = refuse
"""


def test_at_the_limit_of_watches_it_polls_and_says_so(store):
    store.seed(FILES)
    store.mode = "copy"
    live = store.mount("ann", "--live", env=store.with_patch(NO_MORE_WATCHES))
    live.sh("echo mine > d/a")
    wait_for(lambda: store.text("d/a") == "mine\n")
    assert "max_user_watches" in live.status()["text"]
