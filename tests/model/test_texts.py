"""The rule for saves against the model in `texts.py`, through every way in."""

import contextlib
import os

import pytest

from kbfs.frontends.daemon import client
from kbfs.model.change import Blobs, Changeset, Update
from kbfs.model.errors import Refused
from kbfs.model.nodes import Content
from kbfs.run.trails import Trails
from kbfs.store import runs
from kbfs.text import remade, save_rule
from tests.model.driver import FLAGS, Driver
from tests.model.texts import Sequence, text_of
from tests.support import call

SEQUENCES = int(os.environ.get("KBFS_TEST_SEQUENCES", "300"))
_IN_A_RUN = 100


class Subject:
    """The outside world of one base."""

    def __init__(self, store, base):
        self.store, self.base = store, base
        _, (self.writer,) = store.do(runs.start, "command", bases=[base], author="others")
        self.ids = {path: node.id for path, node in store.ls(base).items()}

    def put(self, path, text):
        step = Update(self.ids[path], content=Content.of(text.encode()).hash)
        call(self.writer.commit, Changeset([step], Blobs([text.encode()]), quiet=True))

    def stored(self, path):
        query = "select data from kbfs.node($1, $2) n, kbfs.whole($1, n.content)"
        return self.store.sql(query, self.writer.base.id, self.ids[path])[0][0].decode()

    def conflicts(self, path):
        query = "select id, state from kbfs.conflicts where run_id = $1 and path = $2"
        return dict(self.store.sql(query, self.run, path))


class WithNoKernel(Subject):
    def __init__(self, store, base):
        super().__init__(store, base)
        self.driver = Driver(store, base, base)
        self.run, self.finish = self.driver.run.id, self.driver.finish

    def read(self, path, newest):
        self.driver.follow()
        return self.driver.read(path).decode()

    def touch(self, path):
        self.read(path, None)

    def save(self, path, text, how, meanwhile):
        with contextlib.suppress(Refused):
            opened = self.driver.open(path if how == "in place" else "t", FLAGS["replace"])
            if meanwhile:
                meanwhile()
            try:
                opened.write(text.encode())
            finally:
                opened.close()
            if how == "rename":
                self.driver.rename("t", path)
        if self.driver.find("t"):
            self.driver.unlink("t")


class InAFolder(Subject):
    def __init__(self, store, base, *flags):
        super().__init__(store, base)
        self.mount = store.mount(base, *flags)
        self.mount.kb = self.mount.root / base
        self.run, self.finish = self.mount.run, self.mount.unmount
        self.is_live = store.mode == "mount" or flags

    def read(self, path, newest):
        if self.is_live:
            self.mount.sees(path, newest)
        return (self.mount.kb / path).read_text()

    def touch(self, path):
        (self.mount.kb / path).read_bytes()

    def save(self, path, text, how, meanwhile):
        target, temporary = self.mount.kb / path, self.mount.kb / "t"
        with contextlib.suppress(OSError):
            with (target if how == "in place" else temporary).open("w") as file:
                if meanwhile:
                    meanwhile()
                file.write(text)
            if how == "rename":
                temporary.rename(target)
        temporary.unlink(missing_ok=True)
        client.status(self.mount.root, only_new=True)


def play(store, seeds, subject_of):
    for start in range(0, len(seeds), _IN_A_RUN):
        base = f"kb{seeds[start]}"
        sequences = [Sequence(None, f"d{seed}", seed) for seed in seeds[start : start + _IN_A_RUN]]
        store.seed({each.path: text_of(each.stored) for each in sequences}, base, agents=[base])
        subject = subject_of(store, base)
        for sequence in sequences:
            sequence.subject = subject
            sequence.play()
        subject.finish()


@pytest.mark.parametrize("half", [0, 1])
def test_nothing_is_lost_quietly_and_nothing_stays_open_without_a_cause(store, half):
    play(store, range(half, SEQUENCES, 2), WithNoKernel)


def test_the_same_in_a_folder(store, mode):
    play(store, range(12 if SEQUENCES < 1000 else 200), InAFolder)


def test_the_same_in_a_live_copy(store):
    store.mode = "copy"
    play(store, range(12 if SEQUENCES < 1000 else 200), lambda *where: InAFolder(*where, "--live"))


def _as_theirs(self, node, handle, appended_to=None):
    self.opened(node)


CLAUSES = {
    "a save comes no nearer to the old text": (save_rule, "_is_nearer_to_old", lambda *_: False),
    "the run's own edits are not theirs": (Trails, "wrote", _as_theirs),
    "each version that the run read counts": (Trails, "opened", lambda self, node: None),
    "overruling leaves a conflict": (Trails, "warned", lambda self, node: None),
    "only its own change closes a conflict": (remade.OwnChange, "is_in", lambda *_: True),
    "its own change closes a conflict": (remade.OwnChange, "is_in", lambda *_: False),
}


@pytest.mark.parametrize("clause", CLAUSES)
@pytest.mark.long
def test_the_model_notices_a_clause_that_is_switched_off(store, monkeypatch, clause):
    monkeypatch.setattr(*CLAUSES[clause])
    with pytest.raises(AssertionError, match=r"quiet loss|was refused|cause|never made"):
        play(store, range(3000), WithNoKernel)
