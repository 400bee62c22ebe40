"""Finds the version, and so the writer, of each line of a document.

It walks back from the newest version. Each hands the lines that a parent has too on to that parent,
and answers for the rest. `ancestry` says who the parents are. The walk ends when no line is left,
and holds only one batch of versions in memory.
"""

import operator
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import trio

from kbfs import checks
from kbfs.history.ancestry import Ancestry, ancestry, proposed_from
from kbfs.model.errors import Invalid, TooLarge
from kbfs.model.names import Ref
from kbfs.model.nodes import Node
from kbfs.model.records import Authored
from kbfs.run import paths
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.store.source import batches
from kbfs.text import merge, sniffing, tracing
from kbfs.text.tracing import Claims

_SLOW = 256 * 1024  # bytes; a longer text is compared on another thread


class BlamedLine(NamedTuple):
    """One line, and who wrote it. What the history no longer tells is None."""

    line: int
    text: str
    version: int | None = None
    run: str | None = None
    author: str | None = None
    at: datetime | None = None
    approver: str | None = None


async def blame(
    database: Database,
    ref: str,
    *,
    version: int | None = None,
    id: str | None = None,
    start: int = 1,
    limit: int | None = None,
) -> list[BlamedLine]:
    """Who wrote each line of a document, or of one `version`: all, or `limit` from the line
    `start`. The document may be in the trash, and `id` picks it by its id."""
    where, id = checks.ref(ref), checks.optional_id(id)
    checks.optional_number(version, "version")
    checks.number(start, "start", least=1)
    checks.optional_number(limit, "limit")
    reader = await Reader.open(database, where.base)
    node = await paths.find_even_in_trash(reader, where, id)
    if version is not None:
        node = await paths.find_version(reader, where, version, node.id)
    return await blame_node(reader, where, node, start, limit)


async def blame_node(
    reader: Reader, ref: Ref, node: Node, start: int, limit: int | None
) -> list[BlamedLine]:
    """Blames a version as a reader has found it. In a run under review, that may not be stored. The
    lines that the run has proposed then have its id, and nothing else."""
    if merge.is_too_large(node.size):
        raise TooLarge(
            f"{ref} has {node.size:,} bytes, and lines are traced in at most {merge.MAX_SIZE:,}; "
            "list its versions instead."
        )
    contents = Contents(reader)
    if sniffing.is_binary(data := await contents.whole(node.content)):
        raise Invalid(f"{ref} is binary, so it has no lines; list its versions instead.")
    lines = tracing.lines_of(text := tracing.prepared(data))
    wanted = range(len(lines))[start - 1 :][:limit]
    claims = [(index,) * (index in wanted) for index in range(len(lines))]
    versions = await reader.database.authorship(reader.base.id, node.id)
    walk, own = _Walk(contents, versions), list[int]()
    indexes = {(each.version, each.content): index for index, each in enumerate(versions)}
    if (stored := indexes.get((node.version, node.content))) is not None:
        walk.hand_to(stored, claims)
    else:
        parents = proposed_from(versions, node.version, reader.base.revision)
        own = await walk.hand_on(text, claims, parents)
    credits = await walk.credits()
    found = {index: BlamedLine(index + 1, lines[index]) for index in wanted}
    for index in own:
        found[index] = found[index]._replace(run=reader.run)
    for index, by in credits.items():
        found[index] = BlamedLine(
            *found[index][:2], by.version, by.run, by.author, by.at, by.approver
        )
    return [*found.values()]


class _Walk:
    """Takes claims on lines back through a document's versions."""

    def __init__(self, contents: Contents, versions: Sequence[Authored]) -> None:
        self._contents = contents
        self._versions = versions
        self._waiting: dict[int, Claims] = {}  # by the index of a version
        self._batch: dict[int, bytes] = {}

    def hand_to(self, index: int, claims: Claims) -> None:
        if any(claims):
            others = self._waiting.get(index)
            self._waiting[index] = [*map(operator.add, others, claims)] if others else claims

    async def credits(self) -> dict[int, Authored]:
        """Walks to the end, and gives the version of each line for which that is known."""
        found: dict[int, Authored] = {}
        while self._waiting:
            claims = self._waiting.pop(index := max(self._waiting))
            parents = ancestry(self._versions, index)
            own = await self.hand_on(await self._text(index), claims, parents)
            found |= dict.fromkeys(own, self._versions[index])
        return found

    async def hand_on(self, text: bytes, claims: Claims, ancestry: Ancestry) -> list[int]:
        """Passes a text's claims to its parents, and gives the lines that are surely its own."""
        length, left = len(claims), None
        for turn, parent in enumerate(ancestry.parents):
            if left is not None:
                if not left:
                    break
                claims = [left.get(index, ()) for index in range(length)]
            old = await self._text(parent, reads_on=not turn)
            if max(len(text), len(old)) > _SLOW:
                left = await trio.to_thread.run_sync(tracing.traced, text, old, claims)
            else:
                left = tracing.traced(text, old, claims)
            self.hand_to(parent, claims)
        rest = claims if left is None else left.values()
        return [line for claim in rest for line in claim] if ancestry.is_whole else []

    async def _text(self, index: int, *, reads_on: bool = True) -> bytes:
        """A version's text. With `reads_on`, those before it come in the same request."""
        if index in self._batch:
            return self._batch[index]
        if not reads_on:
            return tracing.prepared(await self._contents.whole(self._versions[index].content))
        batch = next(batches(range(index, -1, -1), lambda n: self._versions[n].content.size))
        wholes = await self._contents.wholes([self._versions[n].content for n in batch])
        self._batch = dict(zip(batch, map(tracing.prepared, wholes), strict=True))
        return self._batch[index]
