"""What the writers do, whatever the faults are, and the audit of what they were promised.

Every write adds a line that is written nowhere else, and keeps all earlier ones. So at the end,
each acknowledged line must be in the base, exactly once. Documents that may be unlinked are kept
apart, and the ledger notes each before the attempt.
"""

import collections
import contextlib
import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kbfs import connect

KBFS = str(Path(sys.executable).with_name("kbfs"))
SHARED = [f"shared/{n}.md" for n in range(6)]
HANG = 60


@dataclass
class Ledger:
    lines: list[str] = field(default_factory=list)  # acknowledged
    created: set[str] = field(default_factory=set)  # acknowledged, by their one line
    unlinked: set[str] = field(default_factory=set)  # attempted
    # For each run, the times at which its writes were acknowledged.
    stored_at: dict[str, list[float]] = field(default_factory=lambda: collections.defaultdict(list))
    busy_since: dict[str, float] = field(default_factory=dict)
    hangs: set[tuple[str, float]] = field(default_factory=set)
    errors: collections.Counter[str] = field(default_factory=collections.Counter)
    faults: collections.Counter[str] = field(default_factory=collections.Counter)

    @property
    def writes(self) -> int:
        """How many were acknowledged."""
        return len(self.lines) + len(self.created)


class Workload:
    """The base `kb` in the store at `url`. `settings` are further variables for kbfs."""

    def __init__(self, folder: Path, seed: int, url: str, **settings: str) -> None:
        self.folder = folder
        self.seed = seed
        self.url = url
        where = {"KBFS_DATABASE_URL": url, "KBFS_HOME": str(folder / "home")}
        self.environment = os.environ | where | settings
        self.prefix: list[str] = []  # what goes before each command
        self.ledger = Ledger()
        self.over = threading.Event()
        self._numbers = itertools.count()

    def kbfs(
        self, *args: str | Path, stdin: str = "", **variables: str
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.prefix, KBFS, *args],
            input=stdin,
            env=self.environment | variables,
            capture_output=True,
            text=True,
            check=False,
        )

    def must(self, *args: str | Path, stdin: str = "") -> str:
        done = self.kbfs(*args, stdin=stdin)
        if done.returncode:
            raise RuntimeError(f"kbfs {args[0]} failed: {done.stderr}{done.stdout}")
        return done.stdout

    def line(self, who: str) -> str:
        return f"{who}-{next(self._numbers)}"

    def attempt(self, who: str, action: Callable[[], object]) -> bool:
        self.ledger.busy_since[who] = time.monotonic()
        try:
            action()
        except OSError as error:
            self.ledger.errors[error.strerror or "unknown"] += 1
            return False
        finally:
            del self.ledger.busy_since[who]
        return True

    def prepare(self, runs: int) -> list[str]:
        """Makes the base, and gives the agents that are linked to it."""
        agents = [f"run{n}" for n in range(runs)]
        with connect(self.url) as store:
            store.create_base("kb")
            for path in (*SHARED, "temp/keep", "loose/keep"):
                store.write(f"kb/{path}", b"")
            for who in agents:
                store.link(who, "kb")
        return agents

    @contextlib.contextmanager
    def working(self, *jobs: Callable[[], None]) -> Iterator[None]:
        """Runs each job in a thread. A job goes on until `over` is set."""
        workers = [threading.Thread(target=job, daemon=True) for job in jobs]
        for worker in workers:
            worker.start()
        try:
            yield
        finally:
            self.over.set()
            for worker in workers:
                worker.join(HANG + 1)
            self.watch_for_hangs()

    def work(self, who: str, base: Path, rng: random.Random) -> None:
        line, shared = self.line(who), base / rng.choice(SHARED)
        action = rng.choice(["append", "rewrite", "temp", "create", "create", "unlink", "move"])
        if action == "append":
            with shared.open("a") as file:
                file.write(f"{line}\n")
        elif action == "rewrite":
            shared.write_text(f"{shared.read_text()}{line}\n")
        elif action == "temp":
            temp = base / "temp" / line
            temp.write_text(f"{line}\n{shared.read_text()}")
            temp.rename(shared)
        elif action == "create":
            folder = base / "loose" / rng.choice("abc")
            folder.mkdir(exist_ok=True)
            (folder / line).write_text(f"{line}\n")
            self.ledger.created.add(line)
            self.ledger.stored_at[who].append(time.time())
            return
        else:
            folder = base / "loose" / rng.choice("abc")
            if names := sorted(os.listdir(folder)):
                name = rng.choice(names)
                if action == "unlink":
                    self.ledger.unlinked.add(name)
                    (folder / name).unlink()
                else:
                    (folder / name).rename(base / "loose" / rng.choice("abc") / name)
            return
        self.ledger.lines.append(line)
        self.ledger.stored_at[who].append(time.time())

    def outsider(self, pause: float) -> None:
        rng = random.Random(self.seed)
        while not self.over.wait(pause):
            self.attempt("outside", lambda: self.put(rng.choice(SHARED)))

    def put(self, path: str) -> None:
        listed = self.kbfs("--json", "ls", f"kb/{path}")
        if listed.returncode == 0:
            version, line = str(json.loads(listed.stdout)[0]["version"]), self.line("outside")
            old = self.kbfs("cat", f"kb/{path}", "--version", version)
            if old.returncode == 0:
                new = f"{old.stdout}{line}\n"
                if not self.kbfs("put", f"kb/{path}", "--expect", version, stdin=new).returncode:
                    self.ledger.lines.append(line)

    def watch_for_hangs(self) -> None:
        for who, since in list(self.ledger.busy_since.items()):
            if time.monotonic() - since > HANG:
                self.ledger.hangs.add((who, since))

    def audit(self) -> dict[str, Any]:
        ledger, out = self.ledger, self.folder / "export"
        self.must("recover")
        self.must("export", "kb", out)
        stored = collections.Counter(
            line for path in SHARED for line in (out / path).read_text().splitlines()
        )
        loose = {path.name: path.read_text() for path in (out / "loose").glob("*/*")}
        logs = [path.read_text() for path in (self.folder / "home/logs").iterdir()]
        return {
            "faults": dict(ledger.faults),
            "acknowledged writes": ledger.writes,
            "failed calls": dict(ledger.errors),
            "holds": collections.Counter(
                each["reason"] for each in json.loads(self.must("--json", "holds"))
            ),
            "deleted": len(ledger.created - loose.keys()),
            "must be 0": {
                "acknowledged writes lost": sum(line not in stored for line in ledger.lines)
                + sum(loose[n] != f"{n}\n" for n in ledger.created & loose.keys()),
                "lines stored twice": sum(count > 1 for count in stored.values()),
                "deleted that nobody unlinked": len(
                    ledger.created - loose.keys() - ledger.unlinked
                ),
                "hangs": len(ledger.hangs),
                "unexpected exceptions": sum("Traceback" in log for log in logs),
                "check": self.kbfs("check").returncode,
            },
        }
