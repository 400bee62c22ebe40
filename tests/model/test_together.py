"""Two runs and an outside writer at once. Every write adds a line that is written nowhere else,
so the model needs only to know who put each line where, and what each run may have seen."""

import contextlib
import itertools

from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from kbfs.conflicts import holds
from kbfs.documents import operations as documents
from kbfs.frontends.posix.lifecycle import Stage
from kbfs.model.errors import Errno, Held, Refused, Unknown
from tests.model.driver import FLAGS, PATHS, START, Driver
from tests.support import EXAMPLES, call

_bases = itertools.count()
WHO = st.integers(0, 1)
EXPECTED = (Errno, Held, Refused)
LIVE = """
    select n.id::text, kbfs.path_of(n.base_id, n.id), kbfs.bytes(n.base_id, n.content)
    from kbfs.nodes n where n.base_id = $1 and n.live and n.kind <> 'folder'"""


class Agent:
    def __init__(self, driver, known):
        self.driver = driver
        self.known = set(known)  # the (document, line) pairs that it may replace
        self.unlinked = set()
        self.handles = []


class Together(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        self.store = store
        self.name = f"kb{next(_bases)}"
        store.seed({path: f"{path}\n1\n2\n3\n" for path in START}, self.name, agents=[self.name])
        ((self.base,),) = store.sql("select id from kbfs.bases where name = $1", self.name)
        self.lines = (f"line {n}\n".encode() for n in itertools.count())
        self.look()
        self.agents = [self.start(), self.start()]

    def look(self):
        rows = self.store.sql(LIVE, self.base)
        self.documents = {node: path for node, path, _ in rows}
        self.stored = {(node, line) for node, _, data in rows for line in data.splitlines(True)}

    def start(self):
        return Agent(Driver(self.store, self.name, self.name), self.stored)

    @contextlib.contextmanager
    def acting(self, agent):
        before, documents = self.stored, self.documents
        with contextlib.suppress(*EXPECTED):
            yield agent.driver
        self.look()
        assert before - self.stored <= agent.known, "an outside edit was lost"
        assert documents.keys() - self.documents.keys() <= agent.unlinked, "nobody unlinked it"
        agent.known |= self.stored - before

    def was_refused(self, agent, node):
        query = "select from kbfs.conflicts where run_id = $1 and node = $2"
        return bool(self.store.sql(query, agent.driver.run.id, node))

    def read_through(self, agent, opened):
        data, node = opened.read(), opened.handle.file.node.id
        if self.was_refused(agent, node):
            agent.known |= {(node, line) for line in data.splitlines(True)}
        return data

    def read(self, agent, path):
        opened = agent.driver.open(path)
        try:
            return self.read_through(agent, opened)
        finally:
            opened.close()

    def unlinking(self, agent, path):
        if item := agent.driver.find(path):
            agent.unlinked.add(item.node.id)

    def write_line(self, opened, lines):
        line = next(self.lines)
        opened.write(line)
        lines.append(line)

    def close_handle(self, agent, opened, lines):
        with self.acting(agent):
            pending = opened.handle.wrote and opened.handle.file.is_dirty
            # Another handle of the run may have written over them since.
            lines = set(lines) & set(opened.read().splitlines(True)) if pending else set()
            opened.close()
            self.look()
            if opened.handle.file.stage is not Stage.UNLINKED:
                assert lines <= {line for _, line in self.stored}, "a closed write is not stored"

    @rule(who=WHO, path=PATHS)
    def read_only(self, who, path):
        agent = self.agents[who]
        before = self.store.rows()
        with contextlib.suppress(Errno):
            agent.driver.names()
            self.read(agent, path)
        assert self.store.rows() == before

    @rule(who=WHO, path=PATHS, how=st.sampled_from(list(FLAGS)))
    def open(self, who, path, how):
        agent = self.agents[who]
        with self.acting(agent) as driver:
            opened = driver.open(path, FLAGS[how])
            agent.handles.append((opened, []))
            if how == "update":
                self.read_through(agent, opened)

    @precondition(lambda self: any(agent.handles for agent in self.agents))
    @rule(index=st.integers(0, 3), close=st.booleans())
    def write_or_close(self, index, close):
        every = [(agent, handle) for agent in self.agents for handle in agent.handles]
        agent, handle = every[index % len(every)]
        if close:
            agent.handles.remove(handle)
            self.close_handle(agent, *handle)
        else:
            with self.acting(agent):
                self.write_line(*handle)

    @rule(who=WHO, path=PATHS, how=st.sampled_from(["replace", "append"]), retry=st.booleans())
    def save(self, who, path, how, retry):
        agent = self.agents[who]
        count = len(agent.handles)
        self.open(who, path, how)
        if len(agent.handles) > count:
            with self.acting(agent):
                self.write_line(*agent.handles[-1])
            self.close_handle(agent, *agent.handles.pop())
        if retry:
            self.read_only(who, path)
            self.save(who, path, how, retry=False)

    @rule(who=WHO, path=PATHS, keeps=st.booleans())
    def save_through_temp(self, who, path, keeps):
        agent = self.agents[who]
        with self.acting(agent) as driver:
            old = self.read(agent, path) if keeps else b""
            driver.write("temp", old + next(self.lines))
        self.rename(who, "temp", path)

    @rule(who=WHO, old=PATHS, new=PATHS)
    def rename(self, who, old, new):
        agent = self.agents[who]
        with self.acting(agent) as driver:
            # What is renamed over a document goes into it, if it is the run's own.
            source = driver.find(old)
            self.unlinking(agent, new)
            if source and (source.node.maker == driver.run.id or not source.node.version):
                self.unlinking(agent, old)
            driver.rename(old, new)

    @rule(who=WHO, name=st.sampled_from(["unlink", "unlink", "mkdir", "rmdir"]), path=PATHS)
    def change(self, who, name, path):
        agent = self.agents[who]
        with self.acting(agent) as driver:
            if name == "unlink":
                self.unlinking(agent, path)
            getattr(driver, name)(path)

    @rule(who=WHO, folder=st.sampled_from(["d", "e"]))
    def remove_all(self, who, folder):
        for path in ("e/a", "e", "a", "b"):
            self.change(who, "unlink", f"{folder}/{path}")
        self.change(who, "rmdir", f"{folder}/e")
        self.change(who, "rmdir", folder)

    @rule(who=WHO)
    def follow(self, who):
        self.agents[who].driver.follow()

    @rule(who=WHO)
    def next_run(self, who):
        self.finish(self.agents[who])
        self.agents[who] = self.start()

    def finish(self, agent):
        with self.acting(agent) as driver:
            driver.finish()
        for hold in call(self.store.database.holds, run=agent.driver.run.id):
            with self.acting(agent):
                self.store.do(holds.confirm_hold, hold.id)

    @rule(path=PATHS, keeps=st.booleans())
    def outside_edit(self, path, keeps):
        with contextlib.suppress(Errno, Unknown):
            old = self.store.bytes(path, base=self.name) if keeps else b""
            self.store.put(path, next(self.lines) + old, self.name)
        self.look()

    @rule(old=PATHS, new=st.one_of(st.none(), PATHS))
    def outside_move_or_delete(self, old, new):
        old = f"{self.name}/{old}"
        with contextlib.suppress(Errno, Unknown):
            if new:
                self.store.do(documents.move, old, f"{self.name}/{new}", force=True)
            else:
                self.store.do(documents.remove, old, recursive=True)
        self.look()

    def teardown(self):
        for agent in self.agents:
            self.finish(agent)


def test_no_edit_is_lost_and_nothing_is_deleted_unasked(store):
    run_state_machine_as_test(
        lambda: Together(store),
        settings=settings(max_examples=EXAMPLES or 40, stateful_step_count=30),
    )
