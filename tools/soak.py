"""Eight runs and an outside writer work at random while daemons and Postgres are killed.

Every write adds a line that is written nowhere else, and keeps all earlier ones. So at the end,
each acknowledged line must be in the base, exactly once. Documents that may be unlinked are kept
apart, and the ledger notes each before the attempt.
"""

import argparse
import collections
import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from kbfs.store.private import PrivateServer

KBFS = str(Path(sys.executable).with_name("kbfs"))
SHARED = [f"shared/{n}.md" for n in range(6)]
RUNS = 8
TIMEOUT = 3
HANG = 60


@dataclass
class Ledger:
    lines: list[str] = field(default_factory=list)  # acknowledged
    created: set[str] = field(default_factory=set)  # acknowledged, by their one line
    unlinked: set[str] = field(default_factory=set)  # attempted
    busy_since: dict[str, float] = field(default_factory=dict)
    hangs: set[tuple[str, float]] = field(default_factory=set)
    errors: collections.Counter[str] = field(default_factory=collections.Counter)
    faults: collections.Counter[str] = field(default_factory=collections.Counter)


class Soak:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder = folder
        self.seed = seed
        self.server = PrivateServer(folder / "home")
        self.environment = os.environ | {
            "KBFS_DATABASE_URL": self.server.start(),
            "KBFS_HOME": str(folder / "home"),
            "KBFS_TIMEOUT": str(TIMEOUT),
        }
        self.ledger = Ledger()
        self.daemons: dict[str, int] = {}
        self.over = threading.Event()
        self._numbers = itertools.count()

    def kbfs(self, *args: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [KBFS, *args],
            input=stdin,
            env=self.environment,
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

    def agent(self, who: str) -> None:
        rng, at = random.Random(f"{self.seed}{who}"), self.folder / who
        at.mkdir()
        while not self.over.is_set():
            if self.attempt(who, lambda: self.mount(who, at)):
                for _ in range(rng.randint(20, 200)):
                    self.attempt(who, lambda: self.work(who, at / "kb", rng))
                    if self.over.wait(rng.uniform(0, 0.1)) or who not in self.daemons:
                        break
                self.daemons.pop(who, None)
                if rng.random() < 0.5 or self.over.is_set() or os.path.exists(at / "kb/shared"):
                    self.attempt(who, lambda: self.kbfs("unmount", at))
        self.kbfs("unmount", at)

    def mount(self, who: str, at: Path) -> None:
        done = self.kbfs("--json", "mount", who, at)
        if done.returncode:
            self.kbfs("unmount", at)
            raise OSError(0, "could not mount")
        self.daemons[who] = json.loads(done.stdout)["pid"]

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

    def outsider(self) -> None:
        rng = random.Random(self.seed)
        while not self.over.wait(0.2):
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
            self.kill_postgres() if kind == "Postgres killed" else self.server.stop()
            time.sleep(rng.choice([0, 0, TIMEOUT + 1]))
            self.server.start()
        self.ledger.faults[kind] += 1

    def kill_postgres(self) -> None:
        main = int((self.server.data / "postmaster.pid").read_text().split()[0])
        os.kill(main, signal.SIGSTOP)  # so that it starts no child that we miss
        children = Path(f"/proc/{main}/task/{main}/children").read_text().split()
        processes = [*map(int, children), main]
        for pid in processes:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        deadline = time.monotonic() + HANG
        while any(Path(f"/proc/{pid}").exists() for pid in processes):
            if time.monotonic() > deadline:
                raise RuntimeError("Postgres did not die")
            time.sleep(0.01)

    def watch_for_hangs(self) -> None:
        for who, since in list(self.ledger.busy_since.items()):
            if time.monotonic() - since > HANG:
                self.ledger.hangs.add((who, since))

    def run(self, faults: int) -> dict[str, object]:
        self.must("base", "create", "kb")
        for path in (*SHARED, "temp/keep", "loose/keep"):
            self.must("put", f"kb/{path}")
        agents = [f"run{n}" for n in range(RUNS)]
        for who in agents:
            self.must("link", who, "kb")
        workers = [threading.Thread(target=self.agent, args=[who], daemon=True) for who in agents]
        workers.append(threading.Thread(target=self.outsider, daemon=True))
        for worker in workers:
            worker.start()
        rng = random.Random(self.seed)
        try:
            while self.ledger.faults.total() < faults:
                time.sleep(rng.uniform(0.5, 2.5))
                self.fault(rng)
                self.watch_for_hangs()
        finally:
            self.over.set()
            for worker in workers:
                worker.join(HANG + 1)
            self.watch_for_hangs()
        return self.audit()

    def audit(self) -> dict[str, object]:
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
            "acknowledged writes": len(ledger.lines) + len(ledger.created),
            "failed calls": dict(ledger.errors),
            "holds": len(json.loads(self.must("--json", "holds"))),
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


def soak(faults: int, seed: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory(prefix="kbfs-soak.") as name:
        running = Soak(Path(name), seed)
        try:
            return running.run(faults)
        finally:
            running.server.stop("immediate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    result = soak(options.faults, options.seed)
    print(json.dumps(result, indent=2))
    failures = result["must be 0"]
    sys.exit(isinstance(failures, dict) and any(failures.values()))


if __name__ == "__main__":
    main()
