"""What a copy holds: each file and folder where it is on disk, with what it was copied from.

Nothing in it is ever replayed. If it is behind the disk or lost, files only look changed, and are
compared with the store.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from kbfs.frontends.copy import stamps
from kbfs.frontends.copy.stamps import Summary
from kbfs.model.nodes import MODE_BITS, Content, Kind, Place

WORK = -1  # the parent of what waits in the work folder
_FORMAT = 1
_SCHEMA = f"""
    create table if not exists bases (
        name text primary key, root text, top integer, terms text, revision integer, mark text);
    create table if not exists items (
        key integer primary key, top integer, parent integer, name text, node text, kind text,
        version integer, size integer, hash text, mode integer, mtime integer, inode integer,
        stamp integer, here integer, doubted integer);
    create table if not exists scratch_rules (top integer primary key, data blob);
    create index if not exists by_place on items (parent, here, name, stamp);
    create index if not exists by_inode on items (inode);
    create index if not exists by_node on items (node);
    create index if not exists folders on items (parent) where kind = 'folder' and here;
    create index if not exists gone on items (hash) where not here;
    create index if not exists doubted on items (top) where doubted;
    pragma user_version = {_FORMAT}"""


class OnDisk(NamedTuple):
    """A row of the ledger: one file or folder of the copy, and the node that it stands for."""

    key: int | None
    top: int  # the key of its base's folder
    parent: int | None
    name: str
    # As stored, when it was copied or last committed:
    node: str
    kind: Kind
    version: int = 0
    size: int = 0
    hash: str | None = None
    # As on disk then:
    mode: int = 0
    mtime: int = 0
    inode: int = 0
    stamp: int = 0  # 0 for a folder, and for a file that must be read again
    here: bool = True  # false once it has left the disk
    doubted: bool = False  # it may differ from the store in a way that the feed will not tell

    @property
    def id(self) -> int:
        assert self.key is not None
        return self.key

    @property
    def is_folder(self) -> bool:
        return self.kind == "folder"

    @property
    def content(self) -> Content:
        return Content(self.hash or "", self.size)

    def stamped(self, found: os.stat_result) -> "OnDisk":
        """The same row, with the file's present status."""
        return self._replace(
            mode=found.st_mode & MODE_BITS,
            mtime=stamps.mtime(found),
            inode=stamps.inode(found),
            stamp=0 if self.is_folder else stamps.stamp(self.name, found),
        )

    def looks_like(self, found: os.stat_result) -> bool:
        """Whether a file has this row's size and modification time, which a rename leaves alone."""
        return (self.size, self.mtime) == (found.st_size, stamps.mtime(found))


class Copied(NamedTuple):
    """A base's row in the ledger, with the revision to which its folder was last refreshed."""

    name: str
    root: str
    top: int
    terms: str = ""  # the owner and the access that its files were made for
    revision: int | None = None
    mark: str | None = None


_PUT = f"replace into items values (nullif(?, 0){', ?' * (len(OnDisk._fields) - 1)})"


def _row(item: OnDisk) -> tuple[object, ...]:
    """Prepares a row for sqlite3, which binds None and bool several times slower than numbers."""
    return item._replace(key=item.key or 0, here=+item.here, doubted=+item.doubted)  # type: ignore[arg-type]


class Ledger:
    """The rows of a copy, in SQLite. Changes stay in memory until `commit`. A commit that failed,
    as on a full disk, would take back what the run's journal still says. So a run commits only
    before and after the agent works."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._connect()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            self.discard()
            self._connect()
        if self._db.execute("pragma user_version").fetchone()[0] not in (0, _FORMAT):
            self.discard()
            self._connect()
        self._db.executescript(_SCHEMA)

    def _connect(self) -> None:
        self._path.touch(0o600)
        self._inode = self._path.stat().st_ino
        self._db = sqlite3.connect(self._path, timeout=0)
        # In exclusive mode SQLite keeps its files open, and works on if the agent deletes them.
        self._db.executescript("""
            pragma locking_mode = exclusive; pragma journal_mode = wal;
            pragma synchronous = normal; pragma cache_size = -65536;
            pragma cache_spill = off; pragma temp_store = memory""")

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.rollback()
        with contextlib.suppress(OSError, sqlite3.Error), contextlib.closing(self._db):
            if not self._path.exists() or self._path.stat().st_ino != self._inode:
                self._unlink()
                self._path.touch(0o600)
                with contextlib.closing(sqlite3.connect(self._path)) as anew:
                    self._db.backup(anew)

    def discard(self) -> None:
        self._db.close()
        self._unlink()

    def _unlink(self) -> None:
        for suffix in ("", "-wal"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self._path}{suffix}")

    # Bases

    def bases(self) -> dict[str, Copied]:
        return {row[0]: Copied(*row) for row in self._db.execute("select * from bases")}

    def put_base(self, base: Copied) -> None:
        self._db.execute("replace into bases values (?, ?, ?, ?, ?, ?)", base)

    def add_base(self, name: str, root: str) -> Copied:
        top = self.put(OnDisk(None, 0, None, name, root, "folder"))
        self.put(top._replace(top=top.id))
        self.put_base(base := Copied(name, root, top.id))
        return base

    def drop_base(self, base: Copied) -> None:
        self._db.execute("delete from bases where name = ?", [base.name])
        self._db.execute("delete from items where top = ?", [base.top])
        self._db.execute("delete from scratch_rules where top = ?", [base.top])

    def scratch_rules(self, top: int) -> bytes | None:
        """The `.kbfsignore` that the last run in a base's folder went by, if that is known."""
        row = self._db.execute("select data from scratch_rules where top = ?", [top]).fetchone()
        return row[0] if row else None

    def put_scratch_rules(self, top: int, data: bytes) -> None:
        self._db.execute("replace into scratch_rules values (?, ?)", [top, data])

    # Items

    def put(self, item: OnDisk) -> OnDisk:
        key = self._db.execute(_PUT, _row(item)).lastrowid
        return item._replace(key=key)

    def put_all(self, items: Iterable[OnDisk]) -> None:
        self._db.executemany(_PUT, map(_row, items))

    def mark_gone(self, item: OnDisk) -> None:
        self.put(item._replace(here=False, doubted=True))

    def drop(self, item: OnDisk) -> None:
        self._db.execute("delete from items where key = ?", [item.key])

    def find(self, key: int | None) -> OnDisk | None:
        return next(iter(self._where("key = ?", key)), None)

    def get(self, key: int | None) -> OnDisk:
        (item,) = self._where("key = ?", key)
        return item

    def child(self, folder: int, name: str) -> OnDisk | None:
        return next(iter(self._where("parent = ? and here = 1 and name = ?", folder, name)), None)

    def children(self, folder: int) -> list[OnDisk]:
        return self._where("parent = ? and here = 1", folder)

    def some_once_in(self, folder: int) -> list[OnDisk]:
        return self._where("parent = ? limit 100", folder)

    def summary(self, folder: int) -> Summary:
        rows = self._db.execute(
            "select name from items indexed by folders"
            " where parent = ? and kind = 'folder' and here",
            [folder],
        )
        folders = {name for (name,) in rows}
        # In halves, which cannot overflow.
        count, high, low = self._db.execute(
            "select count(*), sum(stamp >> 32), sum(stamp & 0xffffffff) from items"
            " where parent = ? and here = 1",
            [folder],
        ).fetchone()
        return Summary(folders, count - len(folders), ((high or 0) << 32) + (low or 0))

    def with_inode(self, top: int, inode: int) -> list[OnDisk]:
        return self._where("inode = ? and top = ?", inode, top)

    def with_node(self, top: int, node: str) -> list[OnDisk]:
        return self._where("node = ? and top = ?", node, top)

    def gone_with(self, top: int, content: Content) -> list[OnDisk]:
        return self._where("hash = ? and not here and top = ?", content.hash, top)

    def doubted(self, top: int) -> list[OnDisk]:
        return self._where("top = ? and doubted", top)

    def symlinks(self, top: int) -> list[OnDisk]:
        return self._where("top = ? and kind = 'symlink' and here", top)

    def everything(self, top: int) -> list[OnDisk]:
        return self._where("top = ?", top)

    def lineage(self, item: OnDisk) -> list[OnDisk]:
        """An item and the folders above it."""
        found = [item]
        while found[-1].parent not in (None, WORK):
            found.append(self.get(found[-1].parent))
        return found

    def names(self, item: OnDisk) -> tuple[str, ...]:
        """Gives an item's path, base included. In the work folder, its first name is empty."""
        found = self.lineage(item)
        return (*[""] * (found[-1].parent == WORK), *(each.name for each in reversed(found)))

    def height(self, folder: OnDisk) -> int:
        """The levels of folders below one, counting those that have been taken for deleted."""
        query = """with recursive down (key, level) as (select ?, 0 union all
                       select items.key, level + 1 from down
                       join items on parent = down.key and kind = 'folder' and (here or ?))
                   select max(level) from down"""
        return int(self._db.execute(query, [folder.id, not folder.here]).fetchone()[0])

    def path(self, folder: OnDisk, name: str) -> str:
        """Gives the path of a name within its base."""
        return "/".join((*self.names(folder)[1:], name))

    def place(self, item: OnDisk) -> Place:
        return Place(self.get(item.parent).node, item.name)

    def _where(self, condition: str, *values: Any) -> list[OnDisk]:
        rows = self._db.execute(f"select * from items where {condition}", values)
        return list(map(OnDisk._make, rows))
