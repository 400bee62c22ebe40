"""Holds a base's rules against a commit, before any of it is stored.

A client checks the same first, but whoever has a token can change the client. So the server reads
each name and each content that the change would bring, from the request or from what was staged.
What a document has already is not judged again, so one that predates a rule can still be appended
to, moved and deleted. Nor is what the run had journaled or proposed before the rule.
"""

from collections import defaultdict
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from kbfs.model.change import Blobs, Changeset, Create, Proposing, Restore, Step, Update
from kbfs.model.errors import Blocked, Changed, Invalid, Unknown
from kbfs.model.nodes import Content, Node, Place
from kbfs.store import guard
from kbfs.store.calls import Database
from kbfs.store.contents import Contents, Stored
from kbfs.store.messages import Commit
from kbfs.store.reader import Reader


async def check_all(database: Database, commits: list[Commit]) -> None:
    """Raises `Blocked` if the rules refuse any of the changes of one call."""
    # Each is judged against the store as it is, so none may build on another.
    if not commits or len({each.base for each in commits}) < len(commits):
        raise Invalid("A commit has one change for each of its bases.")
    for commit in commits:
        reason = commit.change.decision and commit.change.decision.reason
        if commit.change.size or commit.change.amendments or reason:
            base = await database.base_of(commit.base)
            guard.check_reason(base.rules, reason)
            if base.rules:
                await _check(await _Judge.of(_Sent(database, base), commit), commit.change)


async def _check(judge: "_Judge", change: Changeset) -> None:
    """Journal entries, and proposed changes that no writer waits for, travel with whichever change
    comes next. One that is refused is dropped from the change, which must not fail for it."""
    change.steps = [await judge.checked_step(step) for step in change.steps]
    for refusal in change.refusals:
        if refusal.node is None:
            await judge.check_name(None, Place("", refusal.path.rpartition("/")[2]))
        await judge.check_content(refusal.content)
    for amendment in change.amendments:
        await judge.check_content(amendment.more)
    for key, entry in [*change.journal.items()]:
        try:
            if entry:
                await judge.check_name(entry.node, entry.target)
                await judge.check_content(entry.content, entry.node)
        except (Blocked, Unknown):
            del change.journal[key]
    proposing = change.proposing or Proposing()
    for key, each in [*proposing.changes.items()]:
        try:
            if each:
                content = each.content and each.content.hash
                await judge.check_name(each.node, each.target)
                await judge.check_content(content, each.node)
                await judge.check_content(proposing.tails.get(each.node), after=content)
        except (Blocked, Unknown):
            if each and each.node in proposing.saved:
                raise
            del proposing.changes[key]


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


class _Had(NamedTuple):
    """A name and a content that a node has already."""

    name: str | None
    content: Content | None


class _Judge:
    """Checks names and contents against the rules, and against the nodes as they are stored."""

    def __init__(self, reader: _Sent, commit: Commit, stored: dict[str, Node]) -> None:
        self._reader = reader
        self._contents = Contents(reader)
        self._commit = commit
        self._stored = stored
        self._sent: defaultdict[str, list[_Had]] | None = None

    @classmethod
    async def of(cls, reader: _Sent, commit: Commit) -> "_Judge":
        change = commit.change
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
        return cls(reader, commit, stored)

    async def checked_step(self, step: Step) -> Step:
        """A step that builds on stored bytes is made to expect those that it was judged with."""
        update = step.update if isinstance(step, Restore) else step
        if not isinstance(update, Create | Update):
            return step
        if isinstance(update, Create) or not (update.append or isinstance(step, Restore)):
            await self.check_name(update.node, update.target)
            await self.check_content(update.content, update.node)
            return step
        if (stored := self._stored.get(update.node)) is None:
            raise Changed("The document has gone meanwhile.")
        await self.check_name(update.node, update.target or stored.place)
        if update.append or update.content is None:  # what comes out of the trash is new again
            await self.check_content(stored.hash, update.node)
        await self.check_content(update.content, after=stored.hash if update.append else None)
        if update.was not in (None, stored.hash):
            # Either this is a repeat, which gets its first answer, or it must fail.
            update = update._replace(version=-1)
        else:
            update = update._replace(was=stored.hash)
        return Restore(update) if isinstance(step, Restore) else update

    async def check_name(self, node: str | None, target: Place | None) -> None:
        """Checks the name that a node is to have, unless it has it already."""
        rule = target and guard.against_name(self._reader.rules, target.name)
        if target and rule and all(each.name != target.name for each in await self._had(node)):
            raise Blocked(rule, None)

    async def check_content(
        self, hash: str | None, node: str | None = None, *, after: str | None = None
    ) -> None:
        """Checks a content, as far as it goes beyond what `node` has; or a tail, as it would stand
        `after` another content."""
        stored = self._stored.get(node or "")
        if hash is None or (stored and stored.live and stored.hash == hash):
            return
        source, rules = self._source(hash), self._reader.rules
        try:
            await guard.check_content(
                rules, source, after=None if after is None else self._source(after)
            )
        except Blocked:
            start, new = 0, source.content
            for _, had in await self._had(node):
                if had and (had == new or await self._contents.extends(new, had)):
                    start = max(start, had.size)
            if not start:
                raise
            await guard.check_content(rules, source, start)

    async def _had(self, node: str | None) -> list[_Had]:
        """What a node has in the store, or in what its run has sent. Only a breach needs this."""
        if node is None:
            return []
        if self._sent is None:
            self._sent, database = defaultdict(list), self._reader.database
            run, base, *_, change = self._commit
            for entry in await database.journal(base, run):
                content = self._reader.known.get(entry.content or "")
                self._sent[entry.node].append(_Had(entry.target and entry.target.name, content))
            for _, each, *_ in (
                await database.proposed(base) if change.proposing and not change.steps else ()
            ):
                self._sent[each.node].append(_Had(each.target and each.target.name, each.content))
        stored = self._stored.get(node)
        return self._sent[node] + (
            [_Had(stored.name, stored.content)] if stored and stored.live else []
        )

    def _source(self, hash: str) -> Stored:
        """Content that cannot be read now is refused, as it could be staged before the commit."""
        if hash not in self._reader.known:
            raise Unknown("That document was purged; write it anew.")
        return self._contents.source(self._reader.known[hash])
