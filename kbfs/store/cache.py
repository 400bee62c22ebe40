"""Chunks by their hash: the latest in memory, and more in a file if the user has named one.

Content is immutable, so nothing goes stale. What comes from the file is hashed again, and any
trouble with the file is only a miss.
"""

import contextlib
import json
import logging
import os
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from cachetools import LRUCache

from kbfs.model.nodes import Content

log = logging.getLogger(__name__)

_IN_MEMORY = 16 * 2**20
_ENTRY_OVERHEAD = 256
_WRITE_AT = 2 * 2**20
_PAGE = 16384
# The file is used from the run's only thread, so a lock is not awaited for long. Its holder may
# be a paused container.
_LOCK_WAIT = 0.1
_REST = 2.0


class Cache:
    """The chunks that need not be fetched again."""

    def __init__(self, file: Path | None = None, limit: int = 0) -> None:
        self._memory: LRUCache[str, bytes] = LRUCache(
            _IN_MEMORY, lambda chunk: len(chunk) + _ENTRY_OVERHEAD
        )
        self._file = _File(file, limit) if file and limit else None
        self._unwritten: dict[str, bytes] = {}
        self._unwritten_size = 0
        self.in_memory = self._memory.get

    def get(self, hashes: Collection[str]) -> dict[str, bytes]:
        found = {each: self._memory[each] for each in hashes if each in self._memory}
        if self._file and len(found) < len(hashes):
            read = self._file.read([each for each in hashes if each not in found])
            self._memory.update(read)
            found |= read
        return found

    def put(self, chunks: Mapping[str, bytes]) -> None:
        self._memory.update(chunks)
        if self._file:
            self._unwritten.update(chunks)
            self._unwritten_size += sum(len(chunk) + _ENTRY_OVERHEAD for chunk in chunks.values())
            if self._unwritten_size >= _WRITE_AT:
                self._write()

    def close(self) -> None:
        if self._file:
            self._write()
            self._file.close()

    def _write(self) -> None:
        if self._file and self._unwritten:
            self._file.write(self._unwritten)
        self._unwritten, self._unwritten_size = {}, 0


class _File:
    """The cache's SQLite file. The oldest entries go first, so that reading writes nothing. WAL
    mode is avoided: it maps a file, and whoever truncated that would kill the daemon.

    Hashes are random, so each batch of writes changes pages all over the index. To keep that small,
    a chunk's key is only the start of its hash. Of two chunks with one key, the later stays."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._connection: sqlite3.Connection | None = None
        self._rests_until = 0.0
        self._complained = False

    def read(self, hashes: list[str]) -> dict[str, bytes]:
        with self._guarded():
            if connection := self._connect():
                rows = connection.execute(
                    "select cast(data as blob) from chunks"
                    " where key in (select value from json_each(?)) and data is not null",
                    [json.dumps([*map(_key, hashes)])],
                )
                found = {Content.of(data).hash: data for (data,) in rows}
                return {each: found[each] for each in hashes if each in found}
        return {}

    def write(self, chunks: Mapping[str, bytes]) -> None:
        with self._guarded():
            if connection := self._connect():
                with connection:
                    connection.execute("begin immediate")
                    rows = zip(map(_key, chunks), chunks.values(), strict=True)
                    connection.executemany("replace into chunks (key, data) values (?, ?)", rows)
                    self._evict(connection)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _evict(self, connection: sqlite3.Connection) -> None:
        used = "select page_count - freelist_count from pragma_page_count, pragma_freelist_count"
        oldest = "delete from chunks where rowid in (select rowid from chunks order by 1 limit 16)"
        while connection.execute(used).fetchone()[0] * _PAGE > self._limit:
            if not connection.execute(oldest).rowcount:
                break

    def _connect(self) -> sqlite3.Connection | None:
        if self._connection is None and time.monotonic() >= self._rests_until:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                self._path.touch(0o600, exist_ok=False)
            if self._path.stat().st_size > 2 * self._limit + 4 * _WRITE_AT:
                os.truncate(self._path, 0)  # the limit was lowered, and the file never shrinks
            self._connection = sqlite3.connect(self._path, timeout=_LOCK_WAIT, isolation_level=None)
            self._connection.executescript(f"""
                pragma page_size = {_PAGE};
                pragma synchronous = off;
                pragma journal_mode = truncate;
                pragma secure_delete = off;
                create table if not exists chunks (key integer unique, data blob)""")
        return self._connection

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not self._complained:
                log.warning("the cache %s cannot be used for now: %s", self._path, error)
            self._complained = True
            self.close()
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                with contextlib.suppress(OSError):
                    self._path.unlink()
            self._rests_until = time.monotonic() + _REST


def _key(hash: str) -> int:
    return int(hash[:12], 16)
