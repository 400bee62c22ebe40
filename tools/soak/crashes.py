"""Eight runs come and go while their daemons and a private Postgres are killed."""

import json
import os
import random
import signal
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from kbfs.store.postgres.private import PrivateServer
from tools.cluster import kill_postgres
from tools.soak.workload import Workload

RUNS = 8
TIMEOUT = 3


class Crashes(Workload):
    def __init__(self, folder: Path, seed: int) -> None:
        self.server = PrivateServer(folder / "home")
        super().__init__(folder, seed, self.server.start(), KBFS_TIMEOUT=str(TIMEOUT))
        self.daemons: dict[str, int] = {}

    def agent(self, who: str) -> None:
        rng, at = random.Random(f"{self.seed}{who}"), self.folder / who
        at.mkdir()
        base = self.view(at / "kb")
        while not self.over.is_set():
            if self.attempt(who, lambda: self.mount(who, at)):
                for _ in range(rng.randint(20, 200)):
                    self.attempt(who, lambda: self.work(who, base, rng))
                    if self.over.wait(rng.uniform(0, 0.1)) or who not in self.daemons:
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
        self.daemons[who] = json.loads(done.stdout)["pid"]

    def fault(self, rng: random.Random) -> None:
        kind = rng.choices(
            ["daemon killed", "daemon terminated", "Postgres restarted", "Postgres killed"],
            [6, 1, 1.5, 1.5],
        )[0]
        if kind.startswith("daemon"):
            if not (mounted := sorted(self.daemons)):
                return
            number = signal.SIGKILL if kind == "daemon killed" else signal.SIGTERM
            try:
                os.kill(self.daemons.pop(rng.choice(mounted)), number)
            except (KeyError, ProcessLookupError):
                return
        else:
            kill_postgres(self.server.data) if kind == "Postgres killed" else self.server.stop()
            time.sleep(rng.choice([0, 0, TIMEOUT + 1]))
            self.server.start()
        self.ledger.faults[kind] += 1

    def run(self, faults: int) -> dict[str, Any]:
        self.suffer(self.prepare(RUNS), faults)
        return self.audit()

    def suffer(self, names: list[str], faults: int) -> None:
        agents = [partial(self.agent, who) for who in names]
        rng = random.Random(self.seed)
        with self.working(*agents, partial(self.outsider, 0.2)):
            while self.ledger.faults.total() < faults:
                time.sleep(rng.uniform(0.5, 2.5))
                self.fault(rng)
                self.watch_for_hangs()


def soak(faults: int, seed: int, kind: type[Crashes] = Crashes) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="kbfs-soak.") as name:
        running = kind(Path(name), seed)
        try:
            return running.run(faults)
        finally:
            running.server.stop("immediate")
