"""put, mv and rm give the same result, or the same class of error, through every way in.

Each case has a folder of its own, which starts as `START`, so that one run serves them all.
"""

import contextlib
import os
from functools import partial

import pytest
import trio
from click.testing import CliRunner

import kbfs
from kbfs import Blocked, Denied, Errno, Invalid, Refused, TooLarge, Unknown
from kbfs.cli.parsing import kbfs as cli
from kbfs.model.errors import OutOfScope
from kbfs.store.writer import Writer
from tests.support import tree

LINK = ("->", "d")
START = {"a": b"a", "b": b"b", "d": None, "d/x": b"x", "empty": None, "link": LINK}
GONE = "gone"
D_GONE = {"d": GONE, "d/x": GONE}

# A command's words, and either its error or what it changes. Paths are in the case's folder, unless
# they start with a slash. `put` stores "new", or else what follows "<".
CASES = {
    "put n": {"n": b"new"},
    "put p/q/n": {"p": None, "p/q": None, "p/q/n": b"new"},
    "put .a.swp": {".a.swp": b"new"},
    "put a --expect=1": {"a": b"new"},
    "put a --force": {"a": b"new"},
    "put a <a": {},
    "put a": Refused,
    "put a --expect=7": Refused,
    "put p/n --expect=1": Refused,
    "put n/": Invalid,
    "put d": Errno,
    "put /kb": Errno,
    "put a/n": Errno,
    "put link/n": Invalid,
    "put link --force": {"link": b"new"},
    "put p/n <zorblabs": Blocked,
    "put zorblabs/n": Blocked,
    "put p/n <" + "x" * 101: TooLarge,
    "put /kb/fixed": OutOfScope,
    "put /frozen/n": Denied,
    "put /none/n": Unknown,
    "mv a n": {"a": GONE, "n": b"a"},
    "mv a a": {},
    "mv a ./": {},
    "mv a d": {"a": GONE, "d/a": b"a"},
    "mv a d/": {"a": GONE, "d/a": b"a"},
    "mv a n/": {"a": GONE, "n": None, "n/a": b"a"},
    "mv a p/n": {"a": GONE, "p": None, "p/n": b"a"},
    "mv d n/": D_GONE | {"n": None, "n/x": b"x"},
    "mv d/ empty": D_GONE | {"empty/d": None, "empty/d/x": b"x"},
    "mv link n": {"link": GONE, "n": LINK},
    "mv a b --force": {"a": GONE, "b": b"a"},
    "mv a b": Refused,
    "mv a b/": Errno,
    "mv a/ n": Errno,
    "mv d b": Errno,
    "mv d d/p/n": Errno,
    "mv a link/": Invalid,
    "mv none n": Unknown,
    "mv a p/zorblabs": Blocked,
    "mv a /frozen/n": Errno,
    "mv a /kb/p/n": OutOfScope,
    "mv /kb/fixed n": OutOfScope,
    "mv /frozen/f /frozen/n": Denied,
    "rm a": {"a": GONE},
    "rm link": {"link": GONE},
    "rm empty/": {"empty": GONE},
    "rm d -r": D_GONE,
    "rm d": Errno,
    "rm a/": Errno,
    "rm link/x": Invalid,
    "rm none": Unknown,
    "rm /kb -r": Errno,
    "rm /kb/cases -r": OutOfScope,
    "rm /frozen/f": Denied,
}
# The tools have no flags: they replace only a text that was read, and always delete recursively.
NOT_FOR_TOOLS = {"put p/n --expect=1", "put link --force", "mv a b --force", "rm d"}


def command(words, data="", *, inside=None, url=None):
    """Runs a command in this process, where its error keeps its class."""
    env = {"KBFS_MOUNT": inside and str(inside.root), "KBFS_DATABASE_URL": url}
    CliRunner().invoke(cli, words, data, env, catch_exceptions=False, standalone_mode=False)


def through_the_api(api, do, refs, flags, data):
    force = "--force" in flags
    if do == "put":
        expect = next((int(flag[-1]) for flag in flags if "expect" in flag), None)
        api.write(*refs, data.encode(), expect=expect, force=force)
    elif do == "mv":
        api.move(*refs, force=force)
    else:
        api.remove(*refs, recursive="-r" in flags)


def through_the_tools(run, do, refs, flags, data):
    if do == "put":
        if {"--force", "--expect=1"} & {*flags}:
            run.read(*refs)
        run.write(*refs, data)
    else:
        (run.move if do == "mv" else run.delete)(*refs)


def seed(store, api, *, review):
    source = store.folder / "source"
    for number in range(len(CASES)):
        (folder := source / "cases" / str(number)).mkdir(parents=True)
        for path, held in START.items():
            if held is LINK:
                os.symlink(LINK[1], folder / path)
            elif held is None:
                (folder / path).mkdir()
            else:
                (folder / path).write_bytes(held)
    (source / "fixed").write_text("out of scope")
    api.import_folder("kb", source, git=False)
    api.configure_base("kb", deny=["zorblabs"], max_size=100)
    api.link("ann", "kb", write=["cases"], review=review)
    store.seed({"f": "read-only"}, "frozen", agents=["ann"], read_only=True)


def changes(folder):
    now = tree(folder)
    differing = (path for path in START | now if START.get(path, GONE) != now.get(path, GONE))
    return {path: now.get(path, GONE) for path in differing}


@pytest.mark.parametrize(
    "way",
    [
        *("api", "command", "tools", "mount", "copy", "unwatched"),
        *("tools under review", "mount under review", "copy under review"),
    ],
)
def test_every_way_in_agrees(store, way):
    way, _, review = way.partition(" ")
    with kbfs.connect(store.url) as owner, contextlib.ExitStack() as stack:
        seed(store, owner, review=bool(review))
        mount = url = client = None
        if way == "tools":
            client = stack.enter_context(owner.tools("ann"))
        elif way in ("api", "command"):
            client = stack.enter_context(kbfs.connect(url := owner.credential("ann")))
        else:
            store.mode = way
            stack.callback((mount := store.mount()).unmount)
        cases = [*enumerate(CASES)]
        cases = [each for each in cases if way != "tools" or each[1] not in NOT_FOR_TOOLS]
        errors = {}
        for number, case in cases:
            words, _, data = case.partition(" <")
            do, *words = words.split()
            flags = [word for word in words if word[0] == "-"]
            given = (word for word in words if word[0] != "-")
            refs = [path[1:] if path[0] == "/" else f"kb/cases/{number}/{path}" for path in given]
            try:
                if way in ("api", "tools"):
                    through = through_the_api if way == "api" else through_the_tools
                    through(client, do, refs, flags, data or "new")
                else:
                    command([do, *refs, *flags], data or "new", inside=mount, url=url)
            except kbfs.KbfsError as error:
                errors[case] = type(error)
        shown = mount and {
            case: changes(mount.kb / "cases" / str(number)) for number, case in cases
        }
        stack.close()
        for proposal in owner.proposals():
            owner.approve(proposal.id)
        owner.export_folder("kb", result := store.folder / "result")
        holds = owner.holds()
    stored = {case: changes(result / "cases" / str(number)) for number, case in cases}
    assert {case: errors.get(case, stored[case]) for case in stored} == {
        c: CASES[c] for c in stored
    }
    assert [case for case in errors if stored[case]] == []
    assert (shown or stored, holds, store.journal_size()) == (stored, [], 0)
    assert sorted(os.listdir(result)) == ["cases", "fixed"]


@pytest.mark.parametrize(
    ("change", "rival", "result"),
    [
        ("put kb/d/n", "rm -r kb/d", {"a": "a", "d/n": "new"}),
        ("put kb/p/q/n", "put kb/p/q/m", {"a": "a", "d/x": "x", "p/q/m": "new", "p/q/n": "new"}),
        ("put kb/d/p/n", "rm -r kb/d", {"a": "a", "d/p/n": "new"}),
        ("put kb/a --force", "mv kb/a kb/b", {"a": "new", "b": "a", "d/x": "x"}),
        ("mv kb/a kb/p/", "put kb/p/n", {"d/x": "x", "p/a": "a", "p/n": "new"}),
        ("rm -r kb/d", "put kb/d/n", {"a": "a"}),
    ],
)
def test_a_command_that_loses_a_race_starts_over(store, monkeypatch, change, rival, result):
    """It sends no journal entry at any point, so killing it could leave no hold."""
    store.seed({"a": "a", "d/x": "x"})
    commit, rivals = Writer.commit, [rival]

    async def late(writer, changeset):
        assert not any(changeset.journal.values())
        if rivals:
            await trio.to_thread.run_sync(partial(store.cli, *rivals.pop().split(), stdin="new"))
        return await commit(writer, changeset)

    monkeypatch.setattr(Writer, "commit", late)
    command(change.split(), "new", url=store.url)
    assert (store.texts(), store.kinds(), store.holds()) == (result, [], [])
