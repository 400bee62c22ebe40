"""`run.saw` and `kbfs hook`, by which a harness says what its model was shown."""

import json
import os
import signal

import pytest

import kbfs
from tests.support import errno_of, wait_for


@pytest.fixture(params=[{}, {"copy": True, "live": True}], ids=["mount", "live copy"])
def run(store, request):
    store.seed({"list": "milk\n"})
    with kbfs.mount("ann", store.mount_point(), database_url=store.url, **request.param) as run:
        yield run


def outside(store, run, name, data):
    store.put(name, data)
    path = run.path / "kb" / name
    wait_for(lambda: path.exists() and path.read_bytes() == data)


def saves(run, name, data):
    """Says whether a save landed."""
    try:
        (run.path / "kb" / name).write_bytes(data)
    except OSError:
        return False
    return not run.status().conflicts


def test_what_was_shown_may_be_changed_or_deleted_with_no_conflict(store, run):
    outside(store, run, "list", b"milk\ntea\n")
    outside(store, run, "task", b"do it\n")
    assert run.saw("kb/list", "milk\ntea\n") and run.saw(run.path / "kb/task", b"do it\n")
    assert saves(run, "list", b"milk\ngreen tea\n")
    (run.path / "kb/task").unlink()
    run.checkpoint()
    assert (store.texts(), store.kinds()) == ({"list": "milk\ngreen tea\n"}, [])


def test_the_basis_moves_to_that_version_and_to_no_other(store, run):
    outside(store, run, "list", b"milk\ntea\n")
    outside(store, run, "list", b"milk\ntea\njam\n")
    assert not run.saw("kb/list", "milk\ntea\nja")
    assert run.saw("kb/list", "milk\ntea\n")
    assert saves(run, "list", b"milk\ngreen tea\njam\n")
    assert not saves(run, "list", b"milk\ngreen tea\n")
    assert store.text("list") == "milk\ngreen tea\njam\n"


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_text_may_have_lost_its_encoding_and_line_endings(store, run, codec):
    outside(store, run, "list", "pão\r\ntea\r\n".encode(codec))
    assert not run.saw("kb/list", "pão\ntea\n".encode())
    assert run.saw("kb/list", "pão\ntea\n") and saves(run, "list", b"bread\n")


def test_what_is_no_document_of_the_run_is_not_vouched_for(run):
    for path in ("kb", "kb/none", "other/list", ".kbfs/README", "/etc/hostname", "../x"):
        assert not run.saw(path, "milk\n")


def event(mount, name="PostToolUse", tool="Bash", **more):
    given = {"session_id": "1", "cwd": str(mount.kb), "hook_event_name": name, "tool_name": tool}
    return json.dumps(given | {"tool_input": {"command": "true"}} | more)


def read(mount, content, **changed):
    path, lines = str(mount.kb / "list"), content.count("\n") + 1
    file = {"filePath": path, "content": content, "startLine": 1, "numLines": lines}
    response = {"type": "text", "file": file | {"totalLines": lines} | changed}
    return event(
        mount, tool="Read", cwd="/", tool_input={"file_path": path}, tool_response=response
    )


@pytest.fixture
def mount(store):
    store.seed({"list": "milk\n"})
    mount = store.mount()
    store.put("list", "milk\ntea\n")
    mount.sees("list", "milk\ntea\n")
    return mount


@pytest.mark.parametrize("name", ["PostToolUse", "PostToolUseFailure"])
def test_the_hook_passes_on_each_notice_once(store, mount, name):
    mount.sh("echo mine > list", ok=False)
    assert store.cli("hook", stdin=event(mount, "PreToolUse")).out == ""
    answer = json.loads(store.cli("hook", stdin=event(mount, name)).out)["hookSpecificOutput"]
    assert answer["hookEventName"] == name
    assert "kb/list was refused" in answer["additionalContext"]
    assert store.cli("hook", stdin=event(mount, name)).out == ""


def test_the_hook_vouches_for_a_whole_read_even_after_a_refusal(store, mount):
    for part in ({"totalLines": 9}, {"startLine": 2}, {"truncatedByTokenCap": True}):
        store.cli("hook", stdin=read(mount, "milk\ntea\n", **part))
        assert errno_of((mount.kb / "list").write_text, "milk\ngreen tea\n") == 116
    mount.sh("cat list")
    store.cli("hook", stdin=read(mount, "milk\ntea\n"))
    (mount.kb / "list").write_text("milk\ngreen tea\n")
    assert mount.unmount().conflicts == 0


def test_a_subagent_s_event_vouches_for_nothing_and_leaves_the_notice(store, mount):
    of_a_subagent = json.dumps(json.loads(read(mount, "milk\ntea\n")) | {"agent_id": "a1"})
    store.cli("hook", stdin=of_a_subagent)
    mount.sh("echo rice > list", ok=False)
    store.cli("hook", stdin=of_a_subagent)
    assert "kb/list was refused" in store.cli("hook", stdin=event(mount)).out


def test_trusted_reads_vouch_too(store):
    store.seed({"list": "milk\n"})
    mount = store.mount("ann", "--trust-reads")
    store.put("list", "milk\ntea\n")
    mount.sh("echo rice > list", ok=False)
    mount.sh("cat list; echo rice > list")
    assert store.kinds() == [("stale-write", "list", "retried")]


def test_the_hook_never_breaks_the_tool(store, mount, tmp_path):
    elsewhere = event(mount, cwd=str(tmp_path))
    odd = event(mount, tool="Read", tool_input={"file_path": 3}, tool_response="text")
    for given in (b"", b"\xff{", b"[]", b"{}", elsewhere, odd):
        assert store.cli("hook", stdin=given, cwd=tmp_path).out == ""
    os.kill(mount.pid, signal.SIGSTOP)
    assert store.cli("hook", stdin=read(mount, "milk\n")).out == ""
    mount.kill()
    assert store.cli("hook", stdin=read(mount, "milk\n")).out == ""
