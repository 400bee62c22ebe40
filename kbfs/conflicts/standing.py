"""Finds a conflict's document, and tells what stands in it when its stored text is kept."""

import contextlib

from kbfs.documents import browsing
from kbfs.model.change import Kept, Resolution
from kbfs.model.errors import Invalid, Unknown
from kbfs.model.pages import Entry
from kbfs.model.records import Conflict
from kbfs.store import lookups
from kbfs.store.calls import Database
from kbfs.store.contents import Contents, same_bytes
from kbfs.store.writer import Writer


async def document_of(database: Database, conflict: Conflict) -> Entry | None:
    """A conflict's document wherever that is now, or else its namesake."""
    node = conflict.node
    entry = await browsing.locate(database, conflict.base, node) if node else None
    if conflict.refused and (entry is None or entry.kind == "folder"):
        with contextlib.suppress(Unknown, Invalid):
            return await browsing.stat(database, conflict.ref)
    return entry


async def as_it_stands(writer: Writer, conflict: Conflict) -> Resolution:
    """A person settles a conflict by hand in two steps: they save a text, and then keep what is
    stored. The record must not say that the document was left as it was."""
    entry = await document_of(writer.database, conflict)
    if entry is None or entry.kind == "folder":
        return Resolution(conflict.id, "stored")
    return Resolution(conflict.id, await _kept(writer, conflict, entry), entry.id)


async def _kept(writer: Writer, conflict: Conflict, entry: Entry) -> Kept:
    if conflict.refused is None or (entry.id, entry.version) == (
        conflict.node,
        conflict.stored_version,
    ):
        return "stored"
    if entry.author != (await lookups.run(writer.database, writer.run)).agent:
        return "stored"
    last, source = (await writer.versions(entry.id))[-1], Contents(writer).source
    if last.at <= conflict.at:
        return "stored"
    is_refused = await same_bytes(source(last.content), source(conflict.refused))
    return "refused" if is_refused and not conflict.overwrote else "edited"
