"""What the writers do, whatever the faults are, and the audit of what they were promised.

The writers move on to new documents and folders as they go, so a write costs the same late in a
long test as early.
"""

import collections
import contextlib
import errno
import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kbfs import connect
from tools.soak.ledger import Found, Ledger

KBFS = str(Path(sys.executable).with_name("kbfs"))
OUTSIDER = str(Path(__file__).with_name("outsider.py"))
HANG = 60
# The last four cost several times what the first two do.
_ACTIONS = {"append": 8, "create": 8, "rewrite": 1, "temp": 1, "unlink": 1, "move": 1}
_SHARED_AT_ONCE = 8
_LINES_IN_A_DOCUMENT = 200
_CREATED_IN_THREE_FOLDERS = 150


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
        self.runs: dict[str, str] = {}  # each agent's latest
        self._numbers = itertools.count()
        self._dead_writers = 0
        self._logs = folder / "logs"
        self._logs.mkdir()

    def kbfs(self, *args: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.prefix, KBFS, *args],
            input="",
            env=self.environment | variables,
            capture_output=True,
            text=True,
            check=False,
        )

    def must(self, *args: str | Path) -> str:
        done = self.kbfs(*args)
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
            for path in ("shared/keep", "temp/keep", "loose/keep"):
                store.write(f"kb/{path}", b"")
            for who in agents:
                store.link(who, "kb")
        return agents

    @contextlib.contextmanager
    def working(self, *jobs: Callable[[], None]) -> Iterator[None]:
        """Runs each job in a thread. A job goes on until `over` is set."""

        def guarded(job: Callable[[], None]) -> None:
            try:
                job()
            except Exception:
                self._dead_writers += 1
                traceback.print_exc()

        workers = [threading.Thread(target=guarded, args=[job], daemon=True) for job in jobs]
        for worker in workers:
            worker.start()
        try:
            yield
        finally:
            self.over.set()
            for worker in workers:
                worker.join(HANG + 1)
            self.watch()

    def work(self, who: str, base: Path, rng: random.Random) -> None:
        [action] = rng.choices([*_ACTIONS], [*_ACTIONS.values()])
        if action in ("append", "rewrite", "temp"):
            path = self._shared(rng)
            if not self._add_line(who, action, base, path):
                self._add_line(who, action, base, path)  # once more, as an agent would
            return
        folder = self._loose(base, rng)
        if action == "create":
            line = self.line(who)
            (folder / line).write_text(f"{line}\n")
            self.ledger.created[line] = self.runs[who]
            self.ledger.stored_at[who].append(time.time())
        elif names := sorted(os.listdir(folder)):
            name = rng.choice(names)
            if action == "unlink":
                self.ledger.unlinked.append((name, self.runs[who]))
                (folder / name).unlink()
            else:
                (folder / name).rename(self._loose(base, rng) / name)

    def _shared(self, rng: random.Random) -> str:
        oldest = len(self.ledger.lines) // _LINES_IN_A_DOCUMENT
        return f"shared/{oldest + rng.randrange(_SHARED_AT_ONCE)}.md"

    def _loose(self, base: Path, rng: random.Random) -> Path:
        age = len(self.ledger.created) // _CREATED_IN_THREE_FOLDERS
        folder = base / "loose" / f"{age}{rng.choice('abc')}"
        folder.mkdir(exist_ok=True)
        return folder

    def _add_line(self, who: str, how: str, base: Path, path: str) -> bool:
        """False if the write was refused as stale."""
        line, shared = self.line(who), base / path
        temp = base / "temp" / line
        self.ledger.offered[line] = path
        try:
            if how == "append":
                with shared.open("a") as file:
                    file.write(f"{line}\n")
            elif how == "rewrite":
                shared.write_text(f"{_text(shared)}{line}\n")
            else:
                temp.write_text(f"{line}\n{_text(shared)}")
                temp.rename(shared)
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            self.ledger.refused.add(line)
            if how == "temp":
                temp.unlink(missing_ok=True)
            return False
        self.ledger.lines.append(line)
        self.ledger.stored_at[who].append(time.time())
        return True

    def outsider(self, pause: float) -> None:
        rng, command = random.Random(self.seed), [*self.prefix, sys.executable, OUTSIDER]
        with subprocess.Popen(
            command, env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as writer:
            while not self.over.wait(pause):
                self.attempt("outside", lambda: self._put(writer, self._shared(rng)))

    def _put(self, writer: subprocess.Popen[str], path: str) -> None:
        assert writer.stdin and writer.stdout
        self.ledger.offered[line := self.line("outside")] = path
        print(f"kb/{path}", line, file=writer.stdin, flush=True)
        match writer.stdout.readline().strip():
            case "stored":
                self.ledger.lines.append(line)
            case "Refused" | "Clash":
                self.ledger.refused.add(line)
            case "":
                raise RuntimeError("the outside writer has died")
            case error:
                raise OSError(0, f"outside: {error}")

    def watch(self) -> None:
        """Notes hangs, and keeps the daemons' logs, of which kbfs deletes the older ones."""
        for who, since in list(self.ledger.busy_since.items()):
            if time.monotonic() - since > HANG:
                self.ledger.hangs.add((who, since))
        for log in (self.folder / "home/logs").glob("*.log"):
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                (self._logs / log.name).hardlink_to(log)

    def audit(self) -> dict[str, Any]:
        ledger, found = self.ledger, self._found()
        logs = [path.read_text() for path in self._logs.iterdir()]
        breaches = ledger.breaches(found) | {
            "unexpected exceptions": [log for log in logs if "Traceback" in log]
        }
        return {
            "faults": dict(ledger.faults),
            "runs": len(logs),
            "acknowledged writes": ledger.writes,
            "by the outside writer": sum(line.startswith("outside") for line in ledger.lines),
            "refused writes": len(ledger.refused),
            "other failed calls": dict(ledger.errors),
            "holds": collections.Counter(
                each["reason"] for each in json.loads(self.must("--json", "holds"))
            ),
            "deleted": len(found.trashed),
            "examples": {promise: each[:5] for promise, each in breaches.items() if each},
            "must be 0": {promise: len(each) for promise, each in breaches.items()}
            | {
                "hangs": len(ledger.hangs),
                "writers that died": self._dead_writers,
                "check": self.kbfs("check").returncode,
            },
        }

    def _found(self) -> Found:
        out = self.folder / "export"
        self.must("recover")
        self.must("export", "kb", out)
        shared = {f"shared/{path.name}": path.read_text() for path in out.glob("shared/*.md")}
        with connect(self.url) as store:
            return Found(
                shared,
                [[each.size for each in store.versions(f"kb/{path}")] for path in shared],
                [(path.name, path.read_text()) for path in out.glob("loose/*/*")],
                [(Path(each.path).name, each.size) for each in store.trash("kb/loose")],
            )


def _text(shared: Path) -> str:
    """A shared document is made by whoever first writes to it."""
    try:
        return shared.read_text()
    except FileNotFoundError:
        return ""
