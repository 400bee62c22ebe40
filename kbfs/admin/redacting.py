"""Takes terms out of a base for good.

A round reads the base's inventory, stages each content without the terms, and has the store put
the new values in the place of the old. Then another round looks at what is new, so that the answer
rests on a scan of the result, and takes in what others have written meanwhile. Each call to the
store is whole by itself, so after an interruption another redaction does the rest.
"""

from collections.abc import Sequence
from functools import partial
from hashlib import sha256

import trio

from kbfs import checks, settings
from kbfs.admin import scanning
from kbfs.admin.bases import checked_terms
from kbfs.admin.judging import Judge, texts_in
from kbfs.extraction.extractor import Extractor
from kbfs.model.access import Breach
from kbfs.model.change import Blobs
from kbfs.model.errors import Invalid
from kbfs.model.nodes import CHUNK_SIZE, Content, in_chunks
from kbfs.model.redaction import DOUBTFUL, MARK, Finding, Redacted, Sought
from kbfs.run.command import command
from kbfs.store import guard, index
from kbfs.store.calls import Database
from kbfs.store.messages import NewContent, Redaction, StoredValue
from kbfs.store.reader import Reader
from kbfs.store.source import BATCH_SIZE, InMemory
from kbfs.store.writer import Writer

_ROUNDS = 4
_AT_ONCE = 20_000  # contents in one transaction
_INDEXING = 5.0  # seconds; upkeep does the rest
_IDENTITIES = ("base", "agent", "link", "member")
_FOUND = "the term"
_UNEDITABLE = "kbfs cannot edit it out of this file; purge the document"
_IN_USE = "others go by this name, which a redaction does not change"
_STAYS = (
    "it was written meanwhile, or is shared with another base; redact again as the store's owner"
)


async def redact(
    database: Database, base: str, terms: Sequence[str], *, dry_run: bool = False
) -> Redacted:
    """Puts "[redacted]" for these terms wherever a base has them, in its history too. This cannot
    be undone. Terms match as on a deny-list, and long ones inside words too. The result names what
    still has one."""
    terms = checked_terms(terms, "terms", whole=terms)
    rules = Sought(tuple(terms), False)
    if not terms or guard.against_name(rules, MARK) not in (None, DOUBTFUL):
        raise Invalid(f"Give a term to redact, other than {MARK} itself.")
    reader = await Reader.open(database, checks.text(base, "base"))
    values = await database.inventory(reader.base.id)
    with Extractor.open() as worker:
        work = _Work(reader, Judge(reader, rules, worker))
        if dry_run:
            await work.plan(values)
            found = await work.findings(values)
            left = [each for each in found if each.rule != _FOUND]
            return await work.result(None, found, left)
        async with command(database, base, "redact") as writer:
            found, left = await work.carry_out(writer)
            await catch_up(writer)
        return await work.result(writer.run, found, left)


async def catch_up(reader: Reader) -> None:
    """Clears this machine's cache, and begins to fill the index again."""
    if cache := settings.cache_file():
        cache.unlink(missing_ok=True)
    with trio.move_on_after(_INDEXING):
        await index.tidy(reader)


async def live_runs(database: Database, base: str) -> list[str]:
    return [run.id for run in await database.runs(base=base, live=True) if run.mode != "command"]


class _Work:
    """One redaction. It reads each content once, however many rounds it takes."""

    def __init__(self, reader: Reader, judge: Judge) -> None:
        # Their patterns would slow every command's start.
        from kbfs.text.in_words import InWords
        from kbfs.text.redacting import Redactor

        self._reader, self._judge = reader, judge
        self._redactor = Redactor(InWords(judge.rules.deny))
        self._writer: Writer | None = None
        self._renamed: dict[str, str] = {}
        self._uneditable = set[Content]()
        self._withheld = set[Content]()
        self._unsent = Blobs()

    async def carry_out(self, writer: Writer) -> tuple[list[Finding], list[Finding]]:
        """Gives what was found, and what is left."""
        database, base, self._writer = writer.database, writer.base.id, writer
        values = await database.inventory(base)
        plans = await self.plan(values)
        found = [self._without_terms(each) for each in await self.findings(values)]
        for _ in range(_ROUNDS):
            for plan in plans:
                await database.redact(base, writer.run, plan)
            values, done = await database.inventory(base), plans
            plans = await self.plan(values)
            if not any(plans[0].values()) or plans == done:
                break
        left = [self._without_terms(each) for each in await self.findings(values)]
        return found, [each._replace(rule=_STAYS) if each.rule == _FOUND else each for each in left]

    async def plan(self, values: Sequence[StoredValue]) -> list[Redaction]:
        """The calls of one round. With a writer, their chunks are staged."""
        judge = self._judge
        contents = await self._new_contents([each for each in values if each.kind == "content"])
        others = [each for each in values if each.kind != "content"]
        hits = [each async for each in judge.fetched(others) if await judge.is_sure(each)]
        withheld, self._withheld = self._uneditable - self._withheld, {*self._uneditable}
        old = {each["old"] for each in contents}
        memories = (each for each in values if each.kind == "memory")
        ending = [each for each in memories if not old.isdisjoint(texts_in(each))]
        ending += [each for each in hits if each.kind == "memory"]
        first = Redaction(
            contents=contents[:_AT_ONCE],
            values=self._new_values(values, hits),
            withheld=[each.hash for each in withheld if judge.has_text(each, html_too=True)],
            unstaged=[each.value or "" for each in hits if each.kind == "staged"],
            conversations=sorted({each.subject or "" for each in ending}),
            reindexes=bool(contents or withheld) or any(e.kind in ("name", "word") for e in hits),
        )
        later = range(_AT_ONCE, len(contents), _AT_ONCE)
        return [
            first,
            *(first | {"contents": contents[at : at + _AT_ONCE], "values": {}} for at in later),
        ]

    async def findings(self, values: Sequence[StoredValue]) -> list[Finding]:
        """What a scan finds, with each `rule` saying whether it can be taken out."""

        def told(found: Finding) -> Finding:
            if found.rule in (_UNEDITABLE, DOUBTFUL, scanning.UNSEEN):
                return found
            return found._replace(rule=_IN_USE if found.where in _IDENTITIES else _FOUND)

        found = await scanning.findings(self._reader, self._judge, values)
        return [*dict.fromkeys(map(told, found))]

    async def result(self, run: str | None, found: list[Finding], left: list[Finding]) -> Redacted:
        denied = self._reader.rules.deny if self._reader.rules else ()
        rules = self._judge.rules
        is_denied = any(guard.against_name(rules, term) not in (None, DOUBTFUL) for term in denied)
        live = await live_runs(self._reader.database, self._reader.base.name)
        return Redacted(run is None, run, found, left, live, is_denied)

    def _without_terms(self, found: Finding) -> Finding:
        return found._replace(path=self._new_path(found.path))

    def _new_path(self, path: str) -> str:
        return "/".join(self._renamed.get(name, name) for name in path.split("/"))

    def _new_values(
        self, values: Sequence[StoredValue], hits: Sequence[StoredValue]
    ) -> dict[str, str]:
        new = {}
        if any(each.kind in ("name", "path") for each in hits):
            names = {n for each in values if each.kind in ("name", "path") for n in texts_in(each)}
            self._renamed |= self._redactor.names(names)
        for kind, _, _, value, _ in hits:
            if value and kind in ("name", "path", "text"):
                text = self._redactor.label(value) if kind == "text" else self._new_path(value)
                new[sha256(f"{kind} {value}".encode()).hexdigest()] = text
        return new

    async def _new_contents(self, values: Sequence[StoredValue]) -> list[NewContent]:
        """A document's versions are taken by size, so that each append follows what it extends."""
        planned: dict[str, NewContent] = {}
        last = b""
        ordered = sorted(values, key=lambda each: (each.subject or "", each.size))
        async for each in self._judge.fetched(ordered):
            if not (content := each.content) or content.hash in planned:
                continue
            if (data := await self._redacted(content)) is not None:
                goes_on = (
                    not content.is_chunk and len(planned) % _AT_ONCE > 0 and data.startswith(last)
                )
                chunks = await self._stage(data[len(last) :] if goes_on else data)
                planned[content.hash] = NewContent(old=content.hash, goes_on=goes_on, chunks=chunks)
                last = data
        await self._flush()
        return [*planned.values()]

    async def _redacted(self, content: Content) -> bytes | None:
        """A content's new bytes, if it has a term that can be edited out. It tells the judge what
        it has found, as a scan of a text with terms is slow."""
        judge = self._judge
        known = judge.known.get(content)
        if known is not None and all(each.rule in (DOUBTFUL, _UNEDITABLE) for each in known):
            return None
        # A large content is loaded whole only if it has a term.
        if not judge.has_text(content) and (
            content.size <= BATCH_SIZE or await judge.breaches(content)
        ):
            old = await judge.contents.whole(content)
            edit = partial(self._redactor.data, old, is_html=judge.has_text(content, html_too=True))
            # A server has other requests to answer meanwhile.
            new, line = await trio.to_thread.run_sync(edit) if len(old) > CHUNK_SIZE else edit()
            if new != old:
                judge.known[content] = [Breach(_FOUND, line)]
                if not self._writer:  # a dry run has no later round that would tell of these
                    judge.known[content] += (await guard.breaches(judge.rules, InMemory(new)))[:1]
                return new
        if breaches := [each for each in await judge.breaches(content) if each.rule != DOUBTFUL]:
            self._uneditable.add(content)
            judge.known[content] = [Breach(_UNEDITABLE, breaches[0].line)]
        return None

    async def _stage(self, data: bytes) -> list[str]:
        chunks = in_chunks(data)
        for chunk in chunks:
            self._unsent.chunks.append(chunk)
            self._unsent.size += len(chunk)
            if self._unsent.size >= BATCH_SIZE:
                await self._flush()
        return [Content.of(chunk).hash for chunk in chunks]

    async def _flush(self) -> None:
        unsent, self._unsent = self._unsent, Blobs()
        if self._writer and unsent.chunks:
            await self._writer.stage(Blobs(unsent.chunks))
