"""Runs of the released kbfs go on through an upgrade, and start after it."""

import contextlib
import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.compat.gate import calls_blocked_by, open_gate, upgrade_at_gate
from tests.support import TEXT, errno_of, tree, wait_for

NOTE_MODULES = """
import os, sys
notes = open(f"{os.environ['NOTES']}/{os.getpid()}", "w", buffering=1)
sys.addaudithook(lambda event, args: event == "exec" and print(args[0].co_filename, file=notes))
"""
every_way = pytest.mark.parametrize(
    ("shown", "login"),
    [("mount", "owner"), ("mount", "agent"), ("copy", "owner"), ("copy", "agent")],
)


@contextlib.contextmanager
def writing(folder):
    """Creates and appends until the block ends. It gives a function that waits for more writes."""
    stop, done = threading.Event(), []

    def write():
        # The pause lets a copy find the log closed, and keeps the number of files small.
        while not stop.wait(0.02):
            line = f"{len(done)}\n"
            (folder / f"new {len(done)}").write_text(line)
            with (folder / "log").open("a") as log:
                log.write(line)
            done.append(line)

    def more():
        enough = len(done) + 5
        wait_for(lambda: writer.done() or len(done) >= enough)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield done, more
        finally:
            stop.set()
            writer.result()


def test_the_released_kbfs_lands_nothing_under_review_and_keeps_a_links_terms(old, new):
    old.fill({"a": "1", "notes/b": "2"})
    live = old.mount()
    new.cli("link", "ann", "kb", "--review", "--write", "notes")
    old.cli("link", "ann", "kb")
    for mount in (live, old.mount()):
        mount.sh("echo x > notes/b; rm a", ok=None)
        old.end(mount, code=None)
    old.cli("put", "kb/notes/c", stdin="3", env=old.as_agent(), code=1)
    assert new.texts() == {"a": "1", "notes/b": "2"}
    new.turn("echo proposed > notes/b")
    old.cli("gc")
    new.cli("proposals", "approve", "1")
    assert new.text("notes/b") == "proposed\n"


def test_the_released_command_and_its_daemon_run_only_released_code(old, installed, tmp_path):
    old.fill({"a": "1"})
    notes = tmp_path / "notes"
    notes.mkdir()
    mount = old.mount(env=old.with_fault(NOTE_MODULES) | {"NOTES": str(notes)})
    assert mount.sh("cat a") == "1"
    old.end(mount)
    modules = {}
    for file in notes.iterdir():
        paths = map(Path, file.read_text().splitlines())
        modules[int(file.name)] = [p for p in paths if p.parent.parent.name == "kbfs"]
    daemon, (command,) = modules.pop(mount.pid), modules.values()
    assert "daemon" in {path.parent.name for path in daemon}
    assert "cli" in {path.parent.name for path in command}
    assert all(path.is_relative_to(installed.environment) for path in daemon + command)


@every_way
def test_a_run_that_keeps_writing_lives_through_the_upgrade(old, new, shown, login):
    old.fill(dict.fromkeys(("a", "b", "c", "d/e"), TEXT) | {"log": ""})
    old.mode, before = shown, old.format()
    mount = old.mount(env=old.as_agent() if login == "agent" else None)
    mount.sh("rm a; mv b moved")
    old.cli("status", mount.root)
    wait_for(old.journal_size)
    with writing(mount.kb) as (lines, more):
        more()
        with upgrade_at_gate(new) as (upgrade, backend):
            # The upgrade locks the links, so a write may be stopped at any of its calls.
            wait_for(lambda: calls_blocked_by(new, backend) - {"poll"})
            open_gate(new)
            assert upgrade.wait(60) == 0, upgrade.stderr.read()
        more()
    assert new.format() > before
    mount.sh("rm c; mv d folder")
    report = old.end(mount)

    assert (report["written"], report["renamed"], report["deleted"]) == (len(lines) + 1, 2, 2)
    assert not any(report[field] for field in ("refused", "holds", "failed"))
    expected = {f"new {number}": line.encode() for number, line in enumerate(lines)}
    expected |= {"log": "".join(lines).encode(), "folder": None}
    assert tree(new.export()) == expected | dict.fromkeys(("moved", "folder/e"), TEXT.encode())
    assert new.journal_size() == 0


def test_a_commit_that_waits_for_the_upgrade_lands_once(old, new):
    old.fill({"a": "1"})
    mount = old.mount(env=old.as_agent())
    # Another process holds the file, as starting the upgrade from this one would flush it.
    script = "f = open('a', 'r+b', 0); f.write(b'2'); print(flush=True); input(); f.close()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", script], cwd=mount.kb, **pipes) as writer:
        writer.stdout.readline()
        with upgrade_at_gate(new) as (upgrade, backend):
            writer.stdin.write(b"\n")
            wait_for(lambda: "commit" in calls_blocked_by(new, backend))
            open_gate(new)
            assert writer.wait(60) == 0
            assert upgrade.wait(60) == 0, upgrade.stderr.read()
    mount.sh("echo 3 >> a")
    old.end(mount)
    assert new.json("log", "kb/a")[-1]["version"] == 3
    assert new.cli("cat", "kb/a").out == "23\n"


@pytest.mark.parametrize("login", ["owner", "agent"])
def test_a_released_mount_starts_on_an_upgraded_store_and_keeps_its_rules(old, new, login):
    old.fill({"a": "1", "b": "2", "d/c": "a needle\n"})
    new.upgrade()
    new.cli("base", "set", "kb", "--deny=Acme")
    mount = old.mount(env=new.as_agent() if login == "agent" else None)
    assert mount.sh("cat a; ls . d") == "1.:\na\nb\nd\n\nd:\nc\n"
    new.overwrite("a", "outside")
    new.cli("mv", "kb/b", "kb/d/b")
    mount.sees("a", "outside")
    mount.sees("b", None)
    mount.sees("d/b", "2")
    assert errno_of((mount.kb / "a").write_text, "stale") == errno.ESTALE
    assert "kb/a was refused" in old.cli("status", mount.root, code=None).out
    assert errno_of((mount.kb / "client").write_text, "for Acme\n") == errno.EACCES
    assert mount.sh("mv d e; echo needles > f; kbfs grep needle kb | sort") == (
        "e/c:1:a needle\nf:1:needles\n"
    )
    report = old.end(mount, code=3)
    assert report["conflicts"] == 1 and report["blocked"]
    (conflict,) = new.json("conflicts", code=None)
    assert new.cli("conflicts", "show", str(conflict["id"]), "--refused").out == "stale"
    stored = {"a": b"outside", "e": None, "e/b": b"2", "e/c": b"a needle\n", "f": b"needles\n"}
    assert tree(new.export()) == stored


def test_a_released_copy_is_refreshed_from_an_upgraded_store_and_keeps_its_rules(old, new):
    old.fill({"a": "1", "b": "2", "d/c": "3"})
    old.mode = "copy"
    first = old.mount()
    old.end(first)
    new.upgrade()
    new.cli("base", "set", "kb", "--deny=Acme")
    new.overwrite("a", "outside")
    new.cli("rm", "kb/b")
    new.cli("mv", "kb/d", "kb/e")
    copy = old.mount(at=first.root, env=new.as_agent())
    assert tree(copy.kb) == {"a": b"outside", "e": None, "e/c": b"3"}
    new.overwrite("a", "again")
    copy.sh("echo stale > a; echo for Acme > client; echo 4 > e/c")
    report = old.end(copy, code=3)
    assert report["conflicts"] == 1 and report["blocked"]
    assert tree(new.export()) == {"a": b"again", "e": None, "e/c": b"4\n"}


def test_a_released_run_loses_access_when_the_store_stops_serving_it(old, new):
    old.fill({"a": "1", "b": "2"})
    mount = old.mount(env=old.as_agent())
    new.upgrade()
    mount.sh("echo served > a; rm b")
    wait_for(new.journal_size)
    new.drop_older_clients()
    wait_for(lambda: os.listdir(mount.root) == [])
    assert errno_of((mount.kb / "a").write_text, "late") == errno.EACCES
    assert "upgrade kbfs" in old.cli("unmount", mount.root, code=1).err
    assert "upgrade kbfs" in old.cli("mount", "ann", mount.root, code=1).err

    (hold,) = wait_for(lambda: new.cli("recover") and new.json("holds", code=None))
    assert (hold["run"], hold["reason"], hold["deletions"]) == (mount.run, "interrupted", 1)
    assert tree(new.export()) == {"a": b"served\n", "b": b"2"}
