"""Holds a base's rules against a commit, before any of it is stored.

A client checks the same first, but whoever has a token can change the client. So the server reads
each name and each content that the change would bring, from the request or from what was staged.
What a document has already is not judged again, so one that predates a rule can still be appended
to, moved and deleted.
"""

import contextlib
from collections.abc import Iterable
from hashlib import sha256

from kbfs.model.change import Blobs, Changeset, Create, Restore, Step, Update
from kbfs.model.errors import Blocked, Unknown
from kbfs.model.nodes import Content, Node, Place
from kbfs.store import guard
from kbfs.store.calls import Database
from kbfs.store.contents import Contents, Stored
from kbfs.store.messages import Commit
from kbfs.store.reader import Reader


async def check(database: Database, commit: Commit) -> None:
    """Raises `Blocked` if the rules refuse the change.

    Journal entries travel with whichever change comes next, so one that is refused is dropped from
    the change instead. Its run's end is refused in its turn.
    """
    change = commit.change
    if not (change.size or change.amendments):
        return
    base = await database.base_of(commit.base)
    if base.rules is None:
        return
    judge = await _Judge.of(_Sent(database, base), change)
    for step in change.steps:
        await judge.check_step(step)
    for refusal in change.refusals:
        if refusal.node is None:
            guard.check_name(base.rules, refusal.path.rpartition("/")[2])
        await judge.check_content(refusal.content)
    for amendment in change.amendments:
        await judge.check_content(amendment.more)
    if proposing := change.proposing:
        for each in filter(None, proposing.changes.values()):
            judge.check_name(each.node, each.target)
            content = each.content and each.content.hash
            await judge.check_content(content, each.node)
            await judge.check_content(proposing.tails.get(each.node), after=content)
    for key, entry in [*change.journal.items()]:
        if entry:
            del change.journal[key]
            with contextlib.suppress(Blocked, Unknown):
                judge.check_name(entry.node, entry.target)
                await judge.check_content(entry.content)
                change.journal[key] = entry


class _Sent(Reader):
    """A base, with the content of a request that is not stored yet."""

    known: dict[str, Content]

    async def take_in(self, blobs: Blobs, named: set[str]) -> None:
        """Learns the size of each content that the request has or names."""
        self._chunks = {Content.of(chunk).hash: chunk for chunk in blobs.chunks}
        stored = named.union(*blobs.lists) - self._chunks.keys()
        sizes = await self.database.sizes(self.base.id, [*stored]) if stored else []
        self.known = {each.hash: each for each in sizes}
        self.known |= {hash: Content(hash, len(chunk)) for hash, chunk in self._chunks.items()}
        self._lists: dict[str, list[Content]] = {}
        for parts in blobs.lists:
            if all(len(part) == 64 and part in self.known for part in parts):
                hash = "01" + sha256(bytes.fromhex("".join(parts))).hexdigest()
                self._lists[hash] = [self.known[part] for part in parts]
                self.known[hash] = Content(hash, sum(each.size for each in self._lists[hash]))

    async def pieces(self, content: Content) -> list[Content]:
        return self._lists.get(content.hash) or await super().pieces(content)

    async def chunks(self, hashes: Iterable[str]) -> list[bytes]:
        wanted = set(hashes)
        stored = wanted - self._chunks.keys()
        sent = [self._chunks[hash] for hash in wanted - stored]
        return sent + (await super().chunks(stored) if stored else [])


class _Judge:
    """Checks names and contents against the rules, and against the nodes as they are stored."""

    def __init__(self, reader: _Sent, stored: dict[str, Node]) -> None:
        self._reader = reader
        self._contents = Contents(reader)
        self._stored = stored

    @classmethod
    async def of(cls, reader: _Sent, change: Changeset) -> "_Judge":
        steps = [each.update if isinstance(each, Restore) else each for each in change.steps]
        writes = [each for each in steps if isinstance(each, Create | Update)]
        entries = [*filter(None, change.journal.values())]
        proposed = [*filter(None, change.proposing.changes.values())] if change.proposing else []
        named = {each.content for each in writes} | {each.content for each in entries}
        named |= {each.content for each in change.refusals}
        named |= {each.more for each in change.amendments}
        named |= {each.content.hash for each in proposed if each.content}
        named |= {*change.proposing.tails.values()} if change.proposing else set()
        nodes = {each.node for each in writes if isinstance(each, Update)}
        nodes |= {each.node for each in entries if each.target} | {each.node for each in proposed}
        stored = dict((await reader.survey(nodes)).nodes) if nodes else {}
        await reader.take_in(change.blobs, {*filter(None, named)})
        reader.known |= {node.hash: node.content for node in stored.values() if node.hash}
        return cls(reader, stored)

    async def check_step(self, step: Step) -> None:
        if isinstance(step, Restore):  # its name and its bytes become live again
            update = step.update
            if trashed := self._stored.get(update.node):
                self.check_name(None, update.target or trashed.place)
                if update.content is None or update.append:
                    await self.check_content(trashed.hash)
                await self.check_content(
                    update.content, after=trashed.hash if update.append else None
                )
        elif isinstance(step, Create | Update):
            self.check_name(step.node, step.target)
            stored = self._stored.get(step.node)
            if stored and isinstance(step, Update) and step.append:
                await self.check_content(step.content, after=stored.hash)
            else:
                await self.check_content(step.content, step.node)

    def check_name(self, node: str | None, target: Place | None) -> None:
        """Checks the name that a node is to have, unless it has it already."""
        stored = self._stored.get(node or "")
        if target and not (stored and stored.live and stored.name == target.name):
            guard.check_name(self._reader.rules, target.name)

    async def check_content(
        self, hash: str | None, node: str | None = None, *, after: str | None = None
    ) -> None:
        """Checks a content, as far as it goes beyond what `node` has; or a tail, as it would stand
        `after` another content."""
        if hash is None:
            return
        source, stored, start = self._source(hash), self._stored.get(node or ""), 0
        had = stored.content if stored and stored.live else None
        if had and (hash == had.hash or await self._contents.extends(source.content, had)):
            start = had.size
        before = None if after is None else self._source(after)
        await guard.check_content(self._reader.rules, source, start, after=before)

    def _source(self, hash: str) -> Stored:
        """Content that cannot be read now is refused, as it could be staged before the commit."""
        if hash not in self._reader.known:
            raise Unknown("That document was purged; write it anew.")
        return self._contents.source(self._reader.known[hash])
