"""The daemon's answers to searches, and how it sends the documents that they find."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import trio

from kbfs.frontends.daemon import protocol
from kbfs.model.names import Ref
from kbfs.model.tallies import Tally
from kbfs.run import Workspace, paths
from kbfs.search import ranking, sifting, texts
from kbfs.search.filters import Filter
from kbfs.search.globs import PathFilter
from kbfs.search.sieve import Sieve
from kbfs.search.sifting import Query
from kbfs.store.source import InMemory, Source, blocks

_SEND_AT = 2**18


async def answer(
    workspace: Workspace, ref: Ref, request: dict[str, Any], stream: trio.SocketStream
) -> dict[str, Any]:
    do = request["do"]
    if do == "unread":
        return {"unread": await texts.unread(workspace, ref)}
    if do in ("tally", "rank"):
        area, query = await paths.area(workspace, ref), request["query"]
        if do == "tally":
            return {"tally": await ranking.tally(area, query)}
        among = [Tally(*each) for each in request["among"]]
        only = Filter(*request["only"])
        return {"hits": await ranking.rank(area, query, request["limit"], 0, among, only)}
    needles = [*map(bytes.fromhex, request["needles"])]
    sieve = Sieve(needles, **{key: request[key] for key in Sieve._fields[1:] if key in request})
    wanted = Query(sieve, request["names_all"], PathFilter(*request["paths"]))
    async with sending(stream) as send:
        await sifting.search(workspace, ref, wanted, send)
    return {}


@contextlib.asynccontextmanager
async def sending(
    stream: trio.SocketStream,
) -> AsyncIterator[Callable[[str, Source], Awaitable[None]]]:
    """Streams documents. Each block follows a line with its size, and a line with the path ends the
    document."""
    unsent = bytearray()

    async def add(block: bytes) -> None:
        unsent.extend(protocol.encode({"size": len(block)}) + block)
        if len(unsent) >= _SEND_AT:
            await stream.send_all(unsent)
            unsent.clear()

    async def send(path: str, source: Source) -> None:
        end: dict[str, object] = {"path": path}
        if isinstance(source, texts.Extracted):
            data, parts, seen = await texts.for_grep(source)
            source, end = InMemory(data), end | {"parts": parts, "seen": seen.decode()}
        if isinstance(source, InMemory):
            await add(source.data)
        else:
            async for block in blocks(source):
                await add(block)
        unsent.extend(protocol.encode(end))

    yield send
    await stream.send_all(unsent)
