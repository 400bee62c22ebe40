"""With no other writer, a run behaves like a local folder, and leaves the store equal to it.
Its diff patches the old tree into the new, and its undo brings the old one back, ids included.
Under review the same holds once its proposals are approved, and rejecting them changes nothing."""

import itertools
import os
import shutil
import subprocess

from hypothesis import settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from kbfs import AsyncStore
from kbfs.history.patches import diff_run
from kbfs.history.undo import undo
from kbfs.model.errors import KbfsError
from kbfs.review import deciding
from kbfs.store.reader import Reader
from kbfs.sync.exporting import export_folder
from tests.model.driver import FLAGS, PATHS, START, Driver
from tests.support import EXAMPLES, call, tree

_bases = itertools.count()


def outcome(function, *args):
    try:
        return function(*args), None
    except (OSError, KbfsError) as error:
        return None, error


def files_of(folder):
    return {path: data for path, data in tree(folder).items() if data is not None}


class Alone(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        self.store = store
        self.name = f"kb{next(_bases)}"
        self.local = store.folder / self.name
        # No command touches "anchor", so that listing safety has nothing to hold.
        files = {path: f"{path}\n" for path in (*START, "anchor")}
        store.seed(files, self.name, agents=[self.name])
        store.do(export_folder, self.name, self.local)
        self.start()
        self.handles = []
        self.lines = (f"{n}\n".encode() * (1 + n % 3) for n in itertools.count())

    def both(self, name, *paths):
        _, ours = outcome(getattr(self.driver, name), *paths)
        _, local = outcome(getattr(os, name), *(self.local / path for path in paths))
        assert (ours is None) == (local is None), (ours, local)
        # Where a rename is wrong in two ways, the kernel picks the error before kbfs is asked.
        assert ours is None or name == "rename" or ours.errno == local.errno

    @rule(path=PATHS, how=st.sampled_from(list(FLAGS)))
    def open(self, path, how):
        self.opened(path, how)

    def opened(self, path, how):
        opened, ours = outcome(self.driver.open, path, FLAGS[how])
        descriptor, local = outcome(os.open, self.local / path, FLAGS[how], 0o644)
        assert (ours and ours.errno) == (local and local.errno)
        if opened:
            self.handles.append((opened, descriptor))
        return opened is not None

    @precondition(lambda self: self.handles)
    @rule(index=st.integers(0, 3), flush=st.booleans())
    def write(self, index, flush):
        opened, descriptor = self.handles[index % len(self.handles)]
        line = next(self.lines)
        opened.write(line)
        os.write(descriptor, line)
        if flush:
            opened.flush()

    @precondition(lambda self: self.handles)
    @rule(index=st.integers(0, 3))
    def close(self, index):
        opened, descriptor = self.handles.pop(index % len(self.handles))
        os.close(descriptor)
        opened.close()

    @rule(path=PATHS, how=st.sampled_from(list(FLAGS)))
    def save(self, path, how):
        if self.opened(path, how):
            self.write(-1, flush=False)
            self.close(-1)

    @rule(old=PATHS, new=PATHS)
    def rename(self, old, new):
        self.both("rename", old, new)

    @rule(name=st.sampled_from(["unlink", "mkdir", "rmdir"]), path=PATHS)
    def change(self, name, path):
        self.both(name, path)

    @rule(path=st.sampled_from(["d", "e"]))
    def remove_all(self, path):
        for below, data in sorted(tree(self.local).items(), reverse=True):
            if below == path or below.startswith(f"{path}/"):
                self.both("rmdir" if data is None else "unlink", below)

    @rule()
    def follow(self):
        self.driver.follow()

    @rule()
    def next_run(self):
        self.finish()
        self.start()

    def start(self):
        self.before = self.stored()
        self.original = self.store.folder / "original"
        shutil.rmtree(self.original, ignore_errors=True)
        shutil.copytree(self.local, self.original)
        self.driver = Driver(self.store, self.name, self.name)

    def stored(self):
        """Every folder and document, with all of it that an undo must bring back."""
        reader = self.store.do(Reader.open, self.name)
        nodes = call(reader.tree, reader.base.root.id)
        return {path: (n.id, n.kind, n.hash, n.mode, n.mtime) for path, n in nodes.items()}

    def undo_and_redo(self, run):
        after = self.stored()
        undone = self.store.do(undo, run)
        assert (undone.left, self.stored()) == ([], self.before)
        if undone.run:
            assert self.store.do(undo, undone.run).left == []
        assert self.stored() == after

    @invariant()
    def shows_the_same(self):
        assert self.driver.tree() == tree(self.local)

    def end(self):
        while self.handles:
            self.close(0)
        report = self.driver.finish()
        assert (report.refused, report.holds, report.failed) == (0, 0, [])
        return report

    def check_tree(self):
        copy = self.store.folder / "export"
        shutil.rmtree(copy, ignore_errors=True)
        self.store.do(export_folder, self.name, copy)
        assert tree(copy) == tree(self.local)

    def finish(self):
        run = self.end().run
        self.check_tree()
        self.patch(run)
        self.undo_and_redo(run)

    def patch(self, run):
        before, after = tree(self.original), tree(self.local)
        trades = any((before[p] is None) != (after[p] is None) for p in before.keys() & after)
        if text := self.store.do(diff_run, run):
            program = ["git", "apply"] if trades else ["patch", "-p1", "--batch", "--silent"]
            subprocess.run(program, input=text, text=True, cwd=self.original, check=True)
        assert files_of(self.original) == files_of(self.local), text

    def teardown(self):
        self.finish()


class Reviewed(Alone):
    def start(self):
        self.store.api(AsyncStore.link, self.name, self.name, review=True)
        super().start()

    @rule()
    def checkpoint(self):
        call(self.driver.base.checkpoint)

    @rule()
    def reject(self):
        for proposal in self.end():
            self.store.do(deciding.reject, proposal, None)
        assert self.stored() == self.before
        shutil.rmtree(self.local)
        shutil.copytree(self.original, self.local)
        self.start()

    def end(self):
        report = super().end()
        assert self.stored() == self.before
        return report.proposals

    def finish(self):
        done = [self.store.do(deciding.approve, proposal) for proposal in self.end()]
        assert [each for each in done if each.conflicts or each.left_out] == []
        self.check_tree()
        if len(done) == 1:
            self.patch(done[0].run)
            self.undo_and_redo(done[0].run)


def test_a_run_under_review_is_the_same_once_approved(store):
    run_state_machine_as_test(
        lambda: Reviewed(store),
        settings=settings(max_examples=EXAMPLES or 40, stateful_step_count=30),
    )


def test_a_run_alone_is_a_local_folder(store):
    run_state_machine_as_test(
        lambda: Alone(store),
        settings=settings(max_examples=EXAMPLES or 40, stateful_step_count=30),
    )
