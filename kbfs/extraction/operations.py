"""The operations that extract what is due, and that give a document's text."""

from collections.abc import Awaitable, Callable

from kbfs import checks
from kbfs.extraction import viewing
from kbfs.extraction.extractor import Extractor
from kbfs.model.errors import KbfsError
from kbfs.model.texts import Text
from kbfs.run import paths
from kbfs.store import index
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader

_AT_ONCE = 100


async def extract(
    database: Database,
    base: str,
    *,
    again: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> int:
    """Reads the text of the PDFs, Office files and HTML that wait for it, and says how many
    contents it tried. With `again`, those that could not be read before are among them."""
    reader = await Reader.open(database, checks.text(base, "base"))
    if again:
        await database.forget_causes(reader.base.id)

    async def tell(done: int, total: int) -> None:
        progress(done, total)

    if tried := await read_due(reader, tell):
        await index.tidy(reader)
    return tried


async def waiting(reader: Reader) -> int:
    """How many of a base's documents have not been read yet."""
    return sum(each.cause is None for each in await reader.database.unread(reader.base.id))


async def read_due(reader: Reader, before_each: Callable[[int, int], Awaitable[None]]) -> int:
    """Reads the contents that wait, the smallest first, and says how many. Each is stored at once,
    so `before_each` may end the work by raising. It is told how many are done, and of what."""
    database, total, tried = reader.database, await waiting(reader), set[str]()
    with Extractor.open() as worker:
        while due := [
            e for e in await database.texts_due(reader.base.id, _AT_ONCE) if e.hash not in tried
        ]:
            reader = Reader(database, await database.base_of(reader.base.id))  # for its rules
            for each in due:
                await before_each(len(tried), max(total, len(tried) + 1))
                try:
                    await worker.keep(reader, each)
                except KbfsError:
                    if await database.sizes(reader.base.id, [each.hash]):  # or else it was erased
                        raise
                tried.add(each.hash)
    return len(tried)


async def text(
    database: Database, ref: str, *, version: int | None = None, only_extracted: bool = False
) -> Text:
    """The text of BASE/PATH. For a PDF, an Office file or HTML, that is the extracted one. If there
    is none, `Invalid` gives the cause. With `only_extracted`, any other document gives no text."""
    where, version = checks.ref(ref), checks.optional_number(version, "version")
    reader = await Reader.open(database, where.base)
    node = await paths.find_version(reader, where, version)
    await paths.check_no_symlink(reader, where, node)
    if only_extracted:
        return await viewing.extracted(reader, Contents(reader), where, node) or Text("")
    return await viewing.text(reader, Contents(reader), where, node)
