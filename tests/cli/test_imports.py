"""What each command imports, since that is most of its time. Each is a new Python, not a fork."""

import json
import re
import subprocess
import sys

import pytest

from tests.support import wait_for

TELL = "import atexit, sys; atexit.register(lambda: print('\\n@', *sys.modules, file=sys.stderr))"
STORE = {"trio", "asyncio", "asyncpg", "pyfuse3", "kbfs.settings", "kbfs.store"}
FEATURES = {"kbfs.admin", "kbfs.conflicts", "kbfs.review", "kbfs.sync", "kbfs.settling"}


def imports(store, *args, **options):
    """The modules that a command has loaded by its end, and what it has printed."""
    done = store.cli(*args, env=store.with_fault(TELL), **options)
    return set(re.search("^@ (.*)", done.err, re.MULTILINE)[1].split()), done.out


@pytest.fixture(autouse=True)
def base(store):
    store.seed({"a.md": "one word\n"})


def test_a_command_loads_only_its_own_feature(store):
    loaded, _ = imports(store, "blame", "kb/a.md")
    assert "kbfs.history.blame" in loaded
    assert not loaded & (FEATURES | {"kbfs.history.undo", "kbfs.search.operations"})


@pytest.mark.parametrize("command", ["hook", "status .", "status . --new", "status --new ."])
def test_what_follows_each_tool_call_loads_hardly_anything(store, mode, command):
    mount = store.mount()
    mount.sh("rm a.md")
    event = json.dumps({"hook_event_name": "PostToolUse", "cwd": str(mount.kb)})
    loaded, said = imports(store, *command.split(), cwd=mount.kb, stdin=event)
    assert "delete a.md" in said
    assert not loaded & (STORE | {"click", "dataclasses", "logging", "subprocess", "lazy_loader"})
    assert len([name for name in loaded if name.startswith("kbfs")]) <= 20


@pytest.mark.parametrize("command", ["grep word", "search word", "cat kb/a.md", "put kb/b"])
def test_a_command_that_its_run_answers_loads_no_store(store, command):
    loaded, said = imports(store, *command.split(), cwd=store.mount().kb)
    assert said
    assert not loaded & (STORE | {"kbfs.model.records", "kbfs.text.merge"})


def test_unmount_loads_no_parser(store):
    loaded, said = imports(store, "unmount", store.mount().root)
    assert "0 written" in said
    assert not loaded & (STORE | {"click", "kbfs.model.records"})


@pytest.mark.parametrize("command", ["status", "unmount"])
def test_a_command_says_the_same_with_the_parser_and_without(store, command):
    def said(*before):
        mount = store.mount()
        mount.sh("mkdir d; rmdir d; cp a.md b.md; rm b.md")
        done = store.cli(command, *before, mount.root)
        failed = store.cli(command, *before, store.folder, code=1)
        return re.sub("[0-9a-f]{16}", "", done.out), done.err, failed.out, failed.err

    assert said() == said("--")


def test_a_daemon_starts_before_its_command_has_loaded_and_loads_no_search(store):
    notes = store.folder / "notes"
    watch = f"""if True:
        import sys
        def note(event, args):
            if event in ("import", "subprocess.Popen"):
                with open({str(notes)!r}, "a") as file:
                    print(args[0] if event == "import" else args[1][-1], file=file)
            elif event == "os.chdir":  # the daemon is ready
                note("import", ["ready"])
        sys.addaudithook(note)"""
    store.cli("run", "ann", "--at", store.mount_point(), "true", env=store.with_fault(watch))
    noted = notes.read_text().splitlines()
    assert noted.index("kbfs.frontends.daemon") < noted.index("click")
    at_first = noted[: noted.index("ready")]
    assert "asyncpg" in at_first
    assert not {"kbfs.search.globs", "kbfs.search.queries", "msgspec"} & set(at_first)


@pytest.mark.parametrize("args", [("mount", "--help"), ("run",), ("mount", "ann", "missing")])
def test_a_command_that_starts_no_run_has_ended_its_daemon(store, args):
    check = """if True:
        import atexit, os
        @atexit.register
        def _():
            try:
                os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                print("No child is left.")"""
    done = store.cli(*args, env=store.with_fault(check), cwd=store.folder, code=None)
    assert done.out.endswith("No child is left.\n")


def test_a_daemon_that_dies_before_it_gets_its_options_is_reported(store):
    fault = """if True:
        import os, sys
        if sys.orig_argv[-1] == "kbfs.frontends.daemon":
            os._exit(1)
        def wait_for_its_death(event, args):
            if event == "import" and args[0] == "click":
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        sys.addaudithook(wait_for_its_death)"""
    done = store.cli("mount", "ann", store.mount_point(), env=store.with_fault(fault), code=1)
    assert "daemon ended without an answer" in done.err


def test_a_program_can_patch_the_methods_of_a_store_that_it_has_not_used():
    program = """if True:
        import kbfs
        from unittest import mock
        with mock.patch.object(kbfs.AsyncStore, "read") as read:
            assert isinstance(read, mock.AsyncMock)
        with mock.patch.object(kbfs.Store, "write", autospec=True) as write:
            assert callable(write)"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_run_goes_on_when_its_kbfs_has_gone_from_the_disk(store):
    loaded, gone = store.folder / "loaded", store.folder / "gone"
    fault = f"""if True:
        import os, sys
        class Finder:
            def find_spec(name, *_):
                if os.path.exists({str(gone)!r}) and name.startswith("kbfs"):
                    raise ImportError(name)
                if name == "kbfs.text.scanner":
                    os.mkdir({str(loaded)!r})
        if sys.orig_argv[-1] == "kbfs.frontends.daemon":
            sys.meta_path.insert(0, Finder)"""
    store.seed({"b.md": "---\ntags: [ops]\n---\nMore words\n"})
    mount = store.mount(env=store.with_fault(fault))
    wait_for(loaded.exists)
    store.cli("status", mount.root)  # it is answered once that import has ended
    gone.touch()
    for command in ("grep one", "search one", "cat kb/a.md", "cat --text kb/a.md"):
        assert "one word" in store.cli(*command.split(), cwd=mount.kb).out
    assert "b.md" in store.cli("search", "word", "--where", "tags=ops", cwd=mount.kb).out
    mount.sh("echo two >> a.md")
    assert "1 written" in store.cli("unmount", mount.root).out


@pytest.mark.parametrize("closed", [1, 2])
def test_a_closed_stream_loses_only_what_is_written_to_it(store, closed):
    command = ["sh", "-c", f'exec "$@" {closed}>&-', "sh", sys.executable, "-m", "kbfs", "hook"]
    done = subprocess.run(command, input=b"no event", capture_output=True, check=True)
    assert not done.stdout
    assert (b"did nothing" in done.stderr) == (closed == 1)
