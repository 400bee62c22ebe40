"""One document's text, for somebody who is waiting to read it."""

import contextlib

from kbfs.extraction import extractor
from kbfs.extraction.extractor import Extractor
from kbfs.extraction.results import MOST_TEXT
from kbfs.model.errors import Denied, Invalid, TooLarge
from kbfs.model.names import Ref
from kbfs.model.nodes import Node
from kbfs.model.texts import CAUSES, Text, for_reading
from kbfs.store.contents import Contents
from kbfs.store.messages import DueText, StoredText
from kbfs.store.reader import Reader
from kbfs.text import codec, encoding, sniffing


async def text(reader: Reader, contents: Contents, ref: Ref, node: Node) -> Text:
    """The extracted text, or else the document itself if it is plain text."""
    if found := await extracted(reader, contents, ref, node):
        return found
    if node.size > MOST_TEXT:
        raise TooLarge(f"{ref} has over {MOST_TEXT:,} bytes; ask for those, and not for its text.")
    if sniffing.is_binary(data := await contents.whole(node.content)):
        raise Invalid(f"{ref} has no text to show: {CAUSES['other']}.")
    return Text(encoding.plain(codec.as_text(data)))


async def extracted(reader: Reader, contents: Contents, ref: Ref, node: Node) -> Text | None:
    """The extracted text, or None for a document of a kind that has none. The owner's connection
    reads one that is waiting now, and any other is told to wait."""
    stored = await _stored(reader, node)
    if stored and stored.container and not stored.cause and extractor.is_installed():
        with contextlib.suppress(Denied), Extractor.open() as worker:
            await reader.database.texts_due(reader.base.id, 0)  # a refusal comes before the work
            await worker.keep(reader, DueText(node.id, *node.content, stored.container))
            stored = await _stored(reader, node)
    if stored is None:
        return None
    if stored.text is None:
        advice = "" if stored.cause else "; `kbfs serve` or the owner's next command reads it"
        raise Invalid(f"{ref} has no text to show: {CAUSES[stored.cause]}{advice}.")
    data = await contents.whole(stored.text)
    return for_reading(data.decode(), stored.parts, is_markup=stored.is_markup)


async def _stored(reader: Reader, node: Node) -> StoredText | None:
    rows = await reader.database.texts(reader.base.id, [node.content.hash], waiting_too=True)
    return rows[0] if rows else None
