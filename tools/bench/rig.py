"""The store, the trees and the mounts that the benchmarks share."""

import contextlib
import copy
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import trio

from kbfs.store.postgres.pool import Pool
from kbfs.store.postgres.private import PrivateServer
from tools.bench import baseline, corpus, prose

KBFS = str(Path(sys.executable).with_name("kbfs"))
_SMALL = 1000  # documents


class Mounted(NamedTuple):
    folder: Path  # of the base
    pid: int

    def memory(self, field: str = "VmHWM") -> float:
        return resident(self.pid, field)


class Rig:
    """Each base has the name of its tree, and agents NAME and NAME-ro."""

    def __init__(
        self,
        folder: Path,
        scale: float,
        repeats: int,
        command: str = KBFS,
        trees: Path | None = None,
    ) -> None:
        self.folder = folder
        self.command = command
        self._trees = trees or folder / "trees"
        self.repeats = repeats
        self.data_set: Path | None = None  # for `relevance`
        self._scale = scale
        self.server = PrivateServer(folder / "home")
        self.url = self.server.start()
        self.environment = os.environ | {
            "KBFS_DATABASE_URL": self.url,
            "KBFS_HOME": str(folder / "home"),
            "KBFS_CACHE": str(folder / "home/cache"),
            "LC_ALL": "C.UTF-8",
        }

    @contextlib.contextmanager
    def beside(self, folder: Path, command: str) -> Iterator["Rig"]:
        """Gives a rig with the same trees, whose own server and store only `command` uses."""
        other = Rig(folder, self._scale, self.repeats, command, self._trees)
        try:
            yield other
        finally:
            other.close()

    def close(self) -> None:
        self.server.stop()
        shutil.rmtree(self.folder / "scratch", ignore_errors=True)

    def once(self) -> "Rig":
        """The same rig, with no repeats."""
        other = copy.copy(self)
        other.repeats = 1
        return other

    def using(self, **variables: str) -> "Rig":
        """The same rig, whose commands also get these variables."""
        other = copy.copy(self)
        other.environment = self.environment | variables
        return other

    def scaled(self, count: int, least: int = 100) -> int:
        return max(least, round(count * self._scale))

    def kbfs(self, *args: str | Path, ok: tuple[int, ...] = (0,)) -> str:
        done = subprocess.run(
            [self.command, *args], env=self.environment, capture_output=True, text=True, check=False
        )
        if done.returncode not in ok:
            raise RuntimeError(f"kbfs {args} exited {done.returncode}: {done.stderr}")
        return done.stdout

    def sh(self, script: str, folder: Path) -> tuple[float, list[bytes]]:
        """The seconds that it took, and its lines, sorted."""
        with tempfile.TemporaryFile() as said:
            start = time.perf_counter()
            subprocess.run(
                ["sh", "-c", script], cwd=folder, env=self.environment, stdout=said, check=True
            )
            seconds = time.perf_counter() - start
            said.seek(0)
            return seconds, sorted(said)

    def sql(self, query: str) -> Any:
        with contextlib.closing(Pool(self.url, timeout=3600)) as pool:
            rows = trio.run(pool.rows, query)
        return rows[0][0] if rows else None

    def settle(self) -> None:
        """So that no measurement pays for what an earlier one wrote."""
        self.sql("vacuum analyze")
        self.sql("checkpoint")
        os.sync()

    def server_seconds(self) -> float:
        """The processor time of Postgres so far."""
        pid = int((self.server.data / "postmaster.pid").read_text().partition("\n")[0])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(map(processor_seconds, (pid, *map(int, children))))

    def warm(self, tree: Path) -> None:
        self.sh("find . -type f -exec cat {} + > /dev/null", tree)

    def tree(self, count: int, per_folder: int = 100) -> Path:
        tree = self._trees / f"n{count}x{per_folder}"
        if not (tree / "index.md").exists():
            shutil.rmtree(tree, ignore_errors=True)
            corpus.generate(tree, count, per_folder)
        return tree

    def prose(self, count: int) -> Path:
        """A tree of real prose."""
        tree = self._trees / f"prose{count}"
        if not (tree / "index.md").exists():
            shutil.rmtree(tree, ignore_errors=True)
            corpus.generate(tree, count, text=lambda number: prose.text(number, count))
        return tree

    def base(self, tree: Path, name: str | None = None) -> str:
        """The base of a tree, made once. One with a `name` of its own is made anew."""
        if name:
            self.drop(name)
        name = name or tree.name
        if name not in [link["base"] for link in json.loads(self.kbfs("agent", "list", "--json"))]:
            self.load(name, tree, ok=(0, 3))
            self.link(name)
            # Settling takes seconds beside a large base, and a small import does not need it.
            if any(itertools.islice(baseline.walk(str(tree)), _SMALL, None)):
                self.settle()
        return name

    def link(self, base: str) -> None:
        self.kbfs("link", base, base)
        self.kbfs("link", f"{base}-ro", base, "--read-only")

    def load(self, base: str, tree: Path, *flags: str, ok: tuple[int, ...] = (0,)) -> float:
        """Imports into a base that gets no index by itself, and gives the seconds of that."""
        self.kbfs("base", "create", base, ok=(0, 1))
        self.kbfs("index", base, "--drop", ok=(0, 2))  # the first release has no such command
        start = time.perf_counter()
        self.kbfs("import", base, tree, *flags, ok=ok)
        return time.perf_counter() - start

    def drop(self, base: str) -> None:
        self.kbfs("base", "delete", base, "--yes", ok=(0, 1))

    def clear_cache(self) -> None:
        with self.scratch() as aside, contextlib.suppress(FileNotFoundError):
            (self.folder / "home/cache").rename(aside / "cache")

    @contextlib.contextmanager
    def scratch(self, inside: Path | None = None) -> Iterator[Path]:
        """An empty folder, which stays until the rig is closed. ext4 is slow to make files where
        it has just deleted many, and the next work would pay for that."""
        (inside := inside or self.folder / "scratch").mkdir(exist_ok=True)
        yield Path(tempfile.mkdtemp(dir=inside))

    @contextlib.contextmanager
    def mount(self, base: str, *options: str, read_only: bool = False) -> Iterator[Mounted]:
        with self._mount_point() as at, self.run(at, base, *options, read_only=read_only) as run:
            yield run

    @contextlib.contextmanager
    def folder_of(self, base: str) -> Iterator[Path]:
        with self.mount(base) as mounted:
            yield mounted.folder

    @contextlib.contextmanager
    def run(self, at: Path, base: str, *options: str, read_only: bool = False) -> Iterator[Mounted]:
        agent = f"{base}-ro" if read_only else base
        ready = json.loads(self.kbfs("mount", agent, at, "--json", *options))
        try:
            yield Mounted(at / base, ready["pid"])
        finally:
            self.kbfs("unmount", at)

    @contextlib.contextmanager
    def contender(self, agent: str, base: str, at: Path, *options: str) -> Iterator[Path]:
        """Gives the base's folder in a run that may end with open conflicts."""
        self.kbfs("link", agent, base)
        at.mkdir()
        self.kbfs("mount", agent, at, *options)
        try:
            yield at / base
        finally:
            self.kbfs("unmount", at, ok=(0, 3))

    @contextlib.contextmanager
    def peer(self, name: str, tree: Path) -> Iterator[Path]:
        """The tree through bindfs or rclone, with their defaults."""
        with self._mount_point() as at:
            command = {
                "bindfs": ["bindfs", "-f"],
                "rclone": ["rclone", "mount", "--config=", "--log-level=ERROR", "--skip-links"],
            }[name]
            with subprocess.Popen([*command, tree, at]) as daemon:
                try:
                    wait_for(lambda: os.path.ismount(at))
                    yield at
                finally:
                    if subprocess.run(["fusermount3", "-uz", at], check=False).returncode:
                        daemon.kill()

    @contextlib.contextmanager
    def _mount_point(self) -> Iterator[Path]:
        at = Path(tempfile.mkdtemp(dir=self.folder))
        yield at
        at.rmdir()


def wait_for(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"not within {seconds} s")
        time.sleep(0.01)


def processor_seconds(pid: int) -> float:
    """What a process, and its children that have ended, have used so far."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return 0


def resident(pid: int, field: str = "VmHWM") -> float:
    """In MB: by default, the most that a process has had resident."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def timed(work: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start
