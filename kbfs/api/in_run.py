"""The document commands inside a run, which act as that run.

The run's daemon answers from its workspace, and decides whether a change may be made. The change
itself goes through the run's folder, so that the kernel or the copy shows it at once.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from kbfs.api.records import Item
from kbfs.core.errors import Refused
from kbfs.daemon import client
from kbfs.daemon.places import Served


class RunDocuments:
    """Those methods of `AsyncStore` that ls, cat, put, rm, mv and empty call."""

    def __init__(self, run: Served) -> None:
        self._run = run

    async def documents(self, ref: str) -> list[Item]:
        return [Item(**each) for each in client.ask(self._run, "list", ref=ref)["items"]]

    async def stream(self, ref: str, *, version: int | None) -> AsyncIterator[bytes]:
        async def blocks() -> AsyncIterator[bytes]:
            for _, data in client.documents(self._run, "read", ref=ref, version=version):
                yield data

        return blocks()

    async def write(
        self, ref: str, data: IO[bytes], *, expect: int | None, force: bool, id: str | None
    ) -> Item:
        with tempfile.TemporaryFile() as spool:
            shutil.copyfileobj(data, spool)
            client.ask(self._run, "put", spool, ref=ref, version=expect, force=force, id=id)
            spool.seek(0)
            path = self._with_folders(ref)
            if path.is_symlink():
                path.unlink()
            try:
                with path.open("wb") as file:
                    shutil.copyfileobj(spool, file)
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
                raise Refused(f"{ref} has just changed; read it again, then repeat.") from None
        return (await self.documents(ref))[0]

    async def remove(self, ref: str, *, recursive: bool) -> int:
        answer, path = client.ask(self._run, "rm", ref=ref, recursive=recursive), self._path(ref)
        (shutil.rmtree if answer["is_folder"] else os.unlink)(path)
        return int(answer["documents"])

    async def move(self, old: str, new: str, *, force: bool) -> Item:
        moved = Item(**client.ask(self._run, "mv", ref=old, to=new, force=force))
        self._path(old).rename(self._with_folders(f"{old.partition('/')[0]}/{moved.path}"))
        return moved

    async def empty(self, base: str) -> int:
        return int(client.empty(self._run, base)["deleted"])

    def _path(self, ref: str) -> Path:
        return self._run.path / ref

    def _with_folders(self, ref: str) -> Path:
        self._path(ref).parent.mkdir(parents=True, exist_ok=True)
        return self._path(ref)
