"""Finds what breaks a base's rules in its documents, history, trash, conflicts and proposals."""

from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Literal, NamedTuple

from kbfs import checks
from kbfs.admin.bases import checked_terms
from kbfs.extraction.extractor import Extractor
from kbfs.history import rows
from kbfs.history.effects import NodeRow
from kbfs.model.access import Breach, Rules
from kbfs.model.errors import Invalid, Remedy
from kbfs.model.nodes import Content
from kbfs.model.texts import place_of
from kbfs.store import guard
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.messages import StoredText
from kbfs.store.reader import Reader
from kbfs.store.source import InMemory, Source, batches

_PAGE = 2000

Where = Literal["document", "history", "trash", "conflict", "proposal"]


class Finding(NamedTuple):
    """Something stored that a base's rules would refuse."""

    path: str
    where: Where
    version: int | None
    conflict: int | None
    line: int | None  # None if it is in the name
    rule: str
    proposal: int | None = None  # if it is in one; a live run's changes have none yet


async def scan(
    database: Database, name: str, *, deny: Sequence[str] = (), block_secrets: bool = False
) -> list[Finding]:
    """What a base has stored already that its rules, or else these, would refuse."""
    given = Rules(tuple(checked_terms(deny, "deny")), bool(block_secrets))
    reader = await Reader.open(database, checks.text(name, "name"))
    if (rules := given if any(given) else reader.rules) is None:
        raise Invalid(f"{name} has no rules to look for.").advising(Remedy.GIVE_RULES)
    with Extractor.open() as worker:
        return await _scan(reader, _Judge(reader, rules, worker))


class _Judge:
    """Finds the breaches in each content once: in its bytes, and in its extracted text."""

    def __init__(self, reader: Reader, rules: Rules, worker: Extractor) -> None:
        self.rules, self.contents = rules, Contents(reader)
        self._reader, self._worker = reader, worker
        self._known: dict[Content, list[Breach]] = {}
        self._texts: dict[str, StoredText | None] = {}

    async def look_up(self, hashes: Iterable[str]) -> None:
        if new := [*{each for each in hashes if each not in self._texts}]:
            found = await self._reader.database.texts(self._reader.base.id, new, waiting_too=True)
            self._texts |= dict.fromkeys(new) | {each.content: each for each in found}

    async def breaches(self, content: Content) -> list[Breach]:
        if content not in self._known:
            found = await guard.breaches(self.rules, self.contents.source(content))
            self._known[content] = found + await self._in_text(content, found)
        return self._known[content]

    async def _in_text(self, content: Content, known: list[Breach]) -> list[Breach]:
        """A text that is not stored, as of an old version or one that the rules refused, is
        extracted for this scan alone."""
        await self.look_up([content.hash])
        if (stored := self._texts[content.hash]) is None:
            return []
        text: Source
        if stored.text:
            text, parts = self.contents.source(stored.text), [*stored.parts]
        elif stored.container and stored.cause in (None, "denied"):
            result = await self._worker.read(self.contents.source(content), stored.container)
            text, parts = InMemory(result.data), [*result.parts]
        else:
            return []
        found = []
        for rule, line in await guard.breaches(self.rules, text):
            # The name of a sheet or a section is a part of the text, which a finding never quotes.
            place = place_of(parts, line) or ""
            where = f"on {place}" if place.startswith(("page ", "slide ")) else "in its text"
            found += [Breach(f"{rule} {where}", line)] * (Breach(rule, line) not in known)
        return found


async def _scan(reader: Reader, judge: _Judge) -> list[Finding]:
    database, name, rules, breaches = reader.database, reader.base.name, judge.rules, judge.breaches
    hits: dict[tuple[str, int | str, int | None, str], NodeRow] = {}
    async for row in _rows(reader, judge):
        node = row.after
        if rule := guard.against_name(rules, node.name):
            hits[node.id, node.name, None, rule] = row
        for rule, line in await breaches(node.content) if node.hash else ():
            hits[node.id, node.version, line, rule] = row
    tree = await reader.tree(reader.base.root.id) if hits else {}
    live = {node.id: (path, node) for path, node in tree.items()}
    found = []
    for (node_id, which, at, rule), row in hits.items():
        path, now = live.get(node_id, (row.path, None))
        where: Where = "trash"
        if now:
            where = "document" if which in (now.name, now.version) else "history"
        path = row.path if at is None and where == "history" else path
        found.append(Finding(path, where, row.after.version if at else None, None, at, rule))
    for conflict in await database.conflicts(base=name, closed_too=True):
        for part in f"{conflict.path}/{conflict.target or ''}".split("/"):
            if rule := guard.against_name(rules, part):
                found.append(Finding(conflict.path, "conflict", None, conflict.id, None, rule))
        for rule, line in await breaches(conflict.refused) if conflict.refused else ():
            found.append(Finding(conflict.path, "conflict", None, conflict.id, line, rule))
    for number, change, *_ in await database.proposed(reader.base.id):
        path = change.target_path or change.path
        rule = guard.against_name(rules, change.target.name) if change.target else None
        lines = await breaches(change.content) if change.content else []
        for why, at in [(rule, None), *lines] if rule else lines:
            found.append(Finding(path, "proposal", None, None, at, why, number or None))
    return sorted(found, key=lambda f: (f.where != "document", f.path, f.version or 0, f.line or 0))


async def _rows(reader: Reader, judge: _Judge) -> AsyncIterator[NodeRow]:
    """All the history, with its small documents fetched many at a time."""
    after = 0, rows.LAST_ID
    while page := await rows.read(reader, after=after, limit=_PAGE):
        after = page[-1].revision, page[-1].after.id
        for batch in batches((e for e in page if e.action != "erase"), lambda e: e.after.size):
            await judge.contents.fetch_small(row.after for row in batch)
            await judge.look_up(row.after.hash for row in batch if row.after.hash)
            for row in batch:
                yield row
