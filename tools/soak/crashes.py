"""Eight runs come and go while their daemons and a private Postgres are killed."""

import itertools
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from kbfs.store.postgres.private import PrivateServer
from tools.cluster import kill_postgres
from tools.soak.workload import HANG, Workload

RUNS = 8
TIMEOUT = 3


def schedule(writes: int, faults: int, rng: random.Random) -> list[int]:
    """After how many writes each fault strikes. There is one in each equal stretch of the test,
    but every fifth waits for no write, and so strikes while the writers recover."""
    due = [int((number + rng.random()) * writes / faults) for number in range(faults)]
    return [due[number - (number % 5 == 4)] for number in range(faults)]


def dealt(shares: Mapping[str, int], rng: random.Random) -> Iterator[str]:
    """Kinds in a random order, in which each round has each kind's exact share."""
    deck = [*Counter(shares).elements()]
    return itertools.chain.from_iterable(rng.sample(deck, len(deck)) for _ in itertools.count())


class Crashes(Workload):
    SHARES: Mapping[str, int] = {
        "daemon killed": 12,
        "daemon terminated": 2,
        "Postgres restarted": 3,
        "Postgres killed": 3,
    }

    def __init__(self, folder: Path, seed: int) -> None:
        self.server = PrivateServer(folder / "home")
        super().__init__(folder, seed, self.server.start(), KBFS_TIMEOUT=str(TIMEOUT))
        self.daemons: dict[str, tuple[int, str]] = {}  # each agent's process and run

    def agent(self, who: str, longest_run: int) -> None:
        rng, at = random.Random(f"{self.seed}{who}"), self.folder / who
        at.mkdir()
        base = self.view(at / "kb")
        while not self.over.is_set():
            if self.attempt(who, lambda: self.mount(who, at)):
                for _ in range(rng.randint(20, longest_run)):
                    worked = self.attempt(who, lambda: self.work(who, base, rng))
                    pause = rng.uniform(0, 0.01 if worked else 0.2)
                    if self.over.wait(pause) or who not in self.daemons:
                        break
                self.daemons.pop(who, None)
                if rng.random() < 0.5 or self.over.is_set() or os.path.exists(base / "shared"):
                    self.attempt(who, lambda: self.kbfs("unmount", at))
        self.kbfs("unmount", at)

    def view(self, path: Path) -> Path:
        """Where this process finds a path in a run's mount."""
        return path

    def mount(self, who: str, at: Path, **variables: str) -> None:
        done = self.kbfs("--json", "mount", who, at, **variables)
        if done.returncode:
            self.kbfs("unmount", at)
            raise OSError(0, "could not mount")
        ready = json.loads(done.stdout)
        self.runs[who] = ready["run"]
        self.daemons[who] = ready["pid"], ready["run"]

    def strike(self, kind: str, rng: random.Random) -> bool:
        """False if there was nothing to strike."""
        if kind.startswith("daemon"):
            try:
                pid, run = self.daemons.pop(rng.choice(sorted(self.daemons)))
                os.kill(pid, signal.SIGKILL if kind == "daemon killed" else signal.SIGTERM)
            except (IndexError, KeyError, ProcessLookupError):
                return False
            if kind == "daemon killed":
                self.ledger.killed.add(run)
        else:
            kill_postgres(self.server.data) if kind == "Postgres killed" else self.server.stop()
            time.sleep(rng.choice([0, 0, TIMEOUT + 1]))
            self.server.start()
        return True

    def run(self, writes: int, faults: int) -> dict[str, Any]:
        self.suffer(self.prepare(RUNS), writes, faults)
        return self.audit()

    def suffer(self, names: list[str], writes: int, faults: int) -> None:
        # A mount costs as much as hundreds of writes, so a long test has longer runs.
        agents = [partial(self.agent, who, max(200, writes // 40)) for who in names]
        rng, start = random.Random(self.seed), time.monotonic()
        kinds = dealt(self.SHARES, rng)
        with self.working(*agents, partial(self.outsider, 0.2)):
            for due, kind in zip(schedule(writes, faults, rng), kinds, strict=False):
                time.sleep(rng.uniform(0.2, 1))
                if not self.reach(due) or not self.wait_until(partial(self.strike, kind, rng)):
                    return
                self.ledger.faults[kind] += 1
                seconds = time.monotonic() - start
                print(f"{seconds:.0f} s, {self.ledger.writes:,} writes: {kind}", file=sys.stderr)
            self.reach(max(writes, self.ledger.writes + RUNS))

    def reach(self, writes: int) -> bool:
        """Waits until so many writes are acknowledged, for as long as any are."""
        while (before := self.ledger.writes) < writes:
            if not self.wait_until(lambda: self.ledger.writes > before):
                return False
        return True

    def wait_until(self, condition: Callable[[], bool]) -> bool:
        """A wait in vain counts as a hang."""
        since = time.monotonic()
        while not condition():
            if time.monotonic() - since > HANG:
                self.ledger.hangs.add(("all", since))
                return False
            time.sleep(0.25)
            self.watch()
        return True


def soak(writes: int, faults: int, seed: int, kind: type[Crashes] = Crashes) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="kbfs-soak.") as name:
        running = kind(Path(name), seed)
        try:
            return running.run(writes, faults)
        finally:
            running.server.stop("immediate")
