"""The design without kbfs: one plain table in the same Postgres, copied out and synced back.

It runs inside the benchmark's process on an open connection, so it pays for no start-up.
"""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import asyncpg

Manifest = dict[str, tuple[int, int]]  # path -> size and time


def walk(folder: str) -> Iterator[os.DirEntry[str]]:
    for entry in os.scandir(folder):
        if entry.is_dir():
            yield from walk(entry.path)
        else:
            yield entry


class Baseline:
    def __init__(self, url: str, table: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._run = self._loop.run_until_complete
        self._connection = self._run(asyncpg.connect(url))
        self._table = table

    def close(self) -> None:
        self._run(self._connection.close())
        self._loop.close()

    def exists(self) -> bool:
        return bool(self._run(self._connection.fetchval("select to_regclass($1)", self._table)))

    def drop(self) -> None:
        self._run(self._connection.execute(f"drop table if exists {self._table}"))

    def load(self, tree: Path, column: str = "bytea") -> None:
        """A bare COPY of the tree's files."""

        def records() -> Iterator[tuple[str, bytes]]:
            for entry in walk(str(tree)):
                with open(entry.path, "rb", buffering=0) as file:
                    yield entry.path.removeprefix(f"{tree}/"), file.read()

        create = f'create table {self._table} (path text collate "C" primary key, data {column})'
        self._run(self._connection.execute(create))
        self._run(self._connection.copy_records_to_table(self._table, records=records()))

    def save(self, path: str, data: bytes) -> None:
        """One bare commit of a prepared statement."""
        update = f"update {self._table} set data = $2 where path = $1"
        self._run(self._connection.execute(update, path, data))

    def copy_out(self, folder: Path) -> Manifest:
        async def copy() -> Manifest:
            manifest, made = {}, set()
            async with self._connection.transaction():
                cursor = await self._connection.cursor(f"select path, data from {self._table}")
                while rows := await cursor.fetch(2000):
                    for path, data in rows:
                        file = f"{folder}/{path}"
                        if (above := file.rpartition("/")[0]) not in made:
                            os.makedirs(above, exist_ok=True)
                            made.add(above)
                        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT, 0o644)
                        os.write(descriptor, data)
                        manifest[file] = len(data), os.fstat(descriptor).st_mtime_ns
                        os.close(descriptor)
            return manifest

        return self._run(copy())

    def sync(self, folder: Path, manifest: Manifest) -> int:
        changed = 0
        for entry in walk(str(folder)):
            found = entry.stat()
            if manifest.get(entry.path) != (found.st_size, found.st_mtime_ns):
                self.save(entry.path.removeprefix(f"{folder}/"), Path(entry).read_bytes())
                changed += 1
        return changed


@contextlib.contextmanager
def holding(url: str, tree: Path) -> Iterator[Baseline]:
    with contextlib.closing(Baseline(url, f"plain_{tree.name}")) as baseline:
        if not baseline.exists():
            baseline.load(tree)
        yield baseline
