"""Finds what breaks some rules in a base's contents, and in the other values of its inventory."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from msgspec import msgpack

from kbfs.extraction.extractor import Extractor
from kbfs.model.access import Breach, Rules
from kbfs.model.nodes import Content
from kbfs.model.redaction import DOUBTFUL
from kbfs.model.texts import place_of
from kbfs.store import guard
from kbfs.store.contents import Contents
from kbfs.store.messages import StoredText, StoredValue
from kbfs.store.reader import Reader
from kbfs.store.source import InMemory, Source, batches
from kbfs.text import encoding


class Judge:
    """Finds the breaches in each content once: in its bytes, and in its extracted text."""

    def __init__(self, reader: Reader, rules: Rules, worker: Extractor) -> None:
        self.rules, self.contents = rules, Contents(reader)
        self.known: dict[Content, list[Breach]] = {}
        self._reader, self._worker = reader, worker
        self._texts: dict[str, StoredText | None] = {}

    async def fetch(self, contents: Iterable[Content]) -> None:
        """Gets some small contents, and what is known of their texts, in two requests."""
        new = {each for each in contents if each not in self.known}
        await self.contents.fetch(each for each in new if each.is_chunk)
        if hashes := [each.hash for each in new if each.hash not in self._texts]:
            database, base = self._reader.database, self._reader.base.id
            found = await database.texts(base, hashes, waiting_too=True)
            self._texts |= dict.fromkeys(hashes) | {each.content: each for each in found}

    async def fetched(self, values: Sequence[StoredValue]) -> AsyncIterator[StoredValue]:
        """The values, with their contents fetched many at a time."""
        for batch in batches(values, lambda each: each.size or 0):
            await self.fetch(filter(None, (each.content for each in batch)))
            for each in batch:
                yield each

    def has_text(self, content: Content, *, html_too: bool = False) -> bool:
        """Whether a fetched content is of a kind whose text is extracted."""
        if (stored := self._texts.get(content.hash)) is None:
            return False
        return html_too or not (stored.is_markup or stored.container == "html")

    async def breaches(self, content: Content) -> list[Breach]:
        if content not in self.known:
            await self.fetch([content])
            found = await guard.breaches(self.rules, self.contents.source(content))
            found += await self._in_text(content, found)
            # A short term may be in a word of every line, so only the first of those is told.
            doubts = [Breach(DOUBTFUL, line) for rule, line in found if rule.startswith(DOUBTFUL)]
            self.known[content] = [b for b in found if not b.rule.startswith(DOUBTFUL)] + doubts[:1]
        return self.known[content]

    async def in_value(self, stored: StoredValue) -> list[tuple[str, int | None]]:
        """Each rule that a value breaks, with its line if it is a content."""
        if stored.content:
            return [*await self.breaches(stored.content)]
        rules = (guard.against_name(self.rules, text) for text in texts_in(stored))
        return [(rule, None) for rule in dict.fromkeys(rules) if rule]

    async def is_sure(self, stored: StoredValue) -> bool:
        """Whether a value breaks a rule, and not only maybe."""
        return any(rule != DOUBTFUL for rule, _ in await self.in_value(stored))

    async def _in_text(self, content: Content, known: list[Breach]) -> list[Breach]:
        """A text that is not stored, as of an old version or one that the rules refused, is
        extracted for this scan alone."""
        if (stored := self._texts[content.hash]) is None:
            return []
        text: Source
        if stored.text:
            text, parts = self.contents.source(stored.text), [*stored.parts]
        elif stored.container and stored.cause in (None, "denied", "redacted"):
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


def texts_in(stored: StoredValue) -> list[str]:
    """What is judged of a value that is no content. Each name of a path is judged alone."""
    if stored.value is None:
        return []
    if stored.kind == "memory":
        return [*_strings(msgpack.decode(bytes.fromhex(stored.value)))]
    return stored.value.split("/") if stored.kind == "path" else [stored.value]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str | bytes):
        yield value if isinstance(value, str) else value.decode(errors=encoding.WESTERN)
    elif isinstance(value, dict | list | tuple):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _strings(each)
