"""`.kbfs/`: what an agent that has only file tools can read and do."""

import errno
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from kbfs.frontends.posix.base import MountedBase
from kbfs.model.errors import Errno
from kbfs.run import NOTHING, LiveRun
from kbfs.store import lookups
from kbfs.store.source import InMemory, Source

README = b"""\
Each folder beside .kbfs is a knowledge base. Use ordinary file tools on it.
People and other agents edit the same documents while you work; you see their changes at once.
A file is saved when you close it, and every version is kept.
A save that keeps their changes lands. One that would undo them fails: "Stale file handle" (-116).
Your change was then not made: read the document again, then repeat your edit on the new text.
.kbfs/status says what was refused and what they changed; .kbfs/conflicts/ keeps your refused text.
Appending (>>) never conflicts.
Your deletions and renames show for others when your turn ends.
Deleting every document of a base waits for its owner to confirm it.
To empty a base on purpose, write its name to .kbfs/empty; its owner can restore the documents.
"""
_EMPTY_HELP = b"Write a base's name to this file to delete all its documents at once.\n"


@dataclass
class ControlNode:
    """A file or folder of `.kbfs/`."""

    number: int
    load: Callable[[], Awaitable[Source]] | None = None  # None for a folder
    writable: bool = False


class MountControl:
    """Serves `.kbfs/` in a mount."""

    def __init__(self, run: LiveRun, bases: dict[str, MountedBase], first_number: int) -> None:
        self._run = run
        self._bases = bases
        self._first = first_number
        self._nodes: list[ControlNode] = []
        self.root = self._add(None)
        self._conflict_files: dict[str, ControlNode] = {}
        self._top = {
            "README": self._add(partial(_constant, README)),
            "status": self._add(self._status),
            "conflicts": self._add(None),
            "empty": self._add(partial(_constant, _EMPTY_HELP), writable=True),
        }

    def __getitem__(self, number: int) -> ControlNode:
        return self._nodes[number - self._first]

    async def child(self, folder: ControlNode, name: str) -> ControlNode | None:
        """Looks up a name. Conflicts never go away, so only an unknown name costs a query."""
        known = self._top if folder is self.root else self._conflict_files
        return known.get(name) or (await self.children(folder)).get(name)

    async def children(self, folder: ControlNode) -> dict[str, ControlNode]:
        if folder is self.root:
            return self._top
        for conflict in await self._run.conflicts(closed_too=True):
            for suffix, load in (("diff", self._diff), ("refused", self._refused)):
                name = f"{conflict.id}.{suffix}"
                if name not in self._conflict_files and (suffix == "diff" or conflict.refused):
                    self._conflict_files[name] = self._add(partial(load, conflict.id))
        return self._conflict_files

    async def write(self, data: bytes) -> None:
        """Empties the base that is named. It acts at the write, as shells ignore close's error."""
        name = data.decode(errors="replace").removeprefix("\ufeff").rstrip("\r\n")
        base = self._bases.get(name) or self._bases.get(name.strip())
        if base is None:
            raise Errno(errno.EINVAL)
        await base.empty()

    def _add(
        self, load: Callable[[], Awaitable[Source]] | None, *, writable: bool = False
    ) -> ControlNode:
        self._nodes.append(ControlNode(self._first + len(self._nodes), load, writable))
        return self._nodes[-1]

    async def _status(self) -> Source:
        for base in self._bases.values():
            await base.await_releases()
        text = (await self._run.status()).text()
        return InMemory((text or NOTHING).encode())

    async def _refused(self, number: int) -> Source:
        conflict = await lookups.conflict(self._run.database, number)
        assert conflict.refused
        return self._run.workspace_of(conflict).contents.source(conflict.refused)

    async def _diff(self, number: int) -> Source:
        conflict = await lookups.conflict(self._run.database, number)
        return InMemory((await self._run.explained(conflict)).encode())


async def _constant(data: bytes) -> Source:
    return InMemory(data)
