"""The document commands inside a run, which act as that run.

The run's daemon answers from its workspace, and decides whether a change may be made. The change
itself goes through the run's folder, so that the kernel or the copy shows it at once.
"""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import IO

from kbfs.api.records import Item
from kbfs.core.errors import Refused, Unknown
from kbfs.core.remedies import Remedy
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
            asked = client.ask(self._run, "put", spool, ref=ref, version=expect, force=force, id=id)
            spool.seek(0)
            with self._changing(ref, may_replace=force or asked["replaces"]) as path:
                if path.is_symlink():
                    path.unlink()
                with path.open("wb") as file:
                    shutil.copyfileobj(spool, file)
            # No call fails in a copy, so only the stored text tells whether the write landed.
            spool.seek(0)
            with contextlib.suppress(Unknown):
                (item,) = await self.documents(ref)
                ((_, stored),) = client.documents(self._run, "read", ref=ref, version=item.version)
                if stored == spool.read():
                    return item
        raise _refused(ref)

    async def remove(self, ref: str, *, recursive: bool) -> int:
        answer = client.ask(self._run, "rm", ref=ref, recursive=recursive)
        with self._changing(ref, may_replace=True) as path:
            (shutil.rmtree if answer["is_folder"] else os.unlink)(path)
        return int(answer["documents"])

    async def move(self, old: str, new: str, *, force: bool) -> Item:
        moved = Item(**client.ask(self._run, "mv", ref=old, to=new, force=force))
        target = f"{old.partition('/')[0]}/{moved.path}"
        with self._changing(target, may_replace=force or target == old) as path:
            os.rename(self._run.path / old, path)
        return moved

    async def empty(self, base: str) -> int:
        return int(client.empty(self._run, base)["deleted"])

    @contextlib.contextmanager
    def _changing(self, ref: str, *, may_replace: bool) -> Iterator[Path]:
        """Gives a path in the run's folder. Folders that it makes go again after a failure."""
        path = self._run.path / ref
        if not may_replace and os.path.lexists(path):
            raise Refused(f"{ref} exists, though it is not stored.").advising(Remedy.FORCE)
        missing = [folder for folder in path.parents if not folder.exists()]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path
        except OSError as error:
            for folder in missing:
                with contextlib.suppress(OSError):
                    folder.rmdir()
            raise _refused(ref) if error.errno == errno.ESTALE else error from None


def _refused(ref: str) -> Refused:
    return Refused(f"The change to {ref} was refused; the run's status says why, and what to do.")
