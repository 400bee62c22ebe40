"""The document commands inside a run. Each is one request to the run's daemon."""

from collections.abc import AsyncIterator
from typing import IO

from kbfs.frontends.daemon import client
from kbfs.frontends.daemon.places import Served
from kbfs.model.items import Item
from kbfs.model.texts import Part, Text


class RunDocuments:
    """Those methods of `AsyncStore` that ls, cat, put, rm, mv and empty call."""

    def __init__(self, run: Served) -> None:
        self._run = run

    async def documents(self, ref: str) -> list[Item]:
        return [Item(*each) for each in client.ask(self._run, "list", ref=ref)["items"]]

    async def stream(self, ref: str, *, version: int | None) -> AsyncIterator[bytes]:
        async def blocks() -> AsyncIterator[bytes]:
            for each in client.documents(self._run, "read", ref=ref, version=version):
                yield each.data

        return blocks()

    async def text(self, ref: str, *, version: int | None) -> Text:
        text, parts, is_extracted = client.ask(self._run, "text", ref=ref, version=version)["text"]
        return Text(text, [Part(*each) for each in parts], is_extracted)

    async def write(
        self, ref: str, data: IO[bytes], *, expect: int | None, force: bool, id: str | None
    ) -> Item:
        import shutil  # only `put` needs these, and `ls` and `cat` start sooner without them
        import tempfile

        with tempfile.TemporaryFile() as spool:
            shutil.copyfileobj(data, spool)
            # By the size, the daemon tells a whole text from one whose sender was killed.
            details = {"expected": (expect, force, id), "size": spool.tell()}
            return Item(*client.ask(self._run, "put", spool, ref=ref, **details)["item"])

    async def remove(self, ref: str, *, recursive: bool) -> int:
        return int(client.ask(self._run, "rm", ref=ref, recursive=recursive)["deleted"])

    async def move(self, old: str, new: str, *, force: bool) -> Item:
        return Item(*client.ask(self._run, "mv", ref=old, to=new, force=force)["item"])

    async def empty(self, base: str) -> int:
        return int(client.ask(self._run, "empty", base=base)["deleted"])
