"""Hands contents to the worker, and stores what comes of them."""

import contextlib
import importlib.util
import tempfile
from collections.abc import Iterator
from typing import IO

import trio

from kbfs.extraction import results
from kbfs.extraction.results import Job, Result
from kbfs.model.errors import KbfsError
from kbfs.model.nodes import Content
from kbfs.model.texts import Container
from kbfs.store import guard
from kbfs.store.contents import Contents
from kbfs.store.messages import DueText
from kbfs.store.reader import Reader
from kbfs.store.source import InMemory, Source, blocks
from kbfs.worker import Died, Worker

_LIBRARIES = ("pypdfium2", "docx", "pptx", "python_calamine")


def is_installed() -> bool:
    """Whether this kbfs can read documents. A light install cannot."""
    return all(map(importlib.util.find_spec, _LIBRARIES))


class Extractor:
    """Reads one content at a time. Its process starts with the first, and gets the bytes in a file
    that has no name."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._worker: Worker[Job, Result] | None = None

    @classmethod
    @contextlib.contextmanager
    def open(cls) -> Iterator["Extractor"]:
        with tempfile.TemporaryFile() as file, contextlib.closing(cls(file)) as extractor:
            yield extractor

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    async def read(self, source: Source, container: Container) -> Result:
        """It raises only for trouble that is not the document's fault."""
        if not is_installed():
            raise KbfsError("A light install reads no PDF, Office file or HTML; use a full one.")
        try:
            await self._ask(Job(None, container))
        except Died:
            raise KbfsError(
                "The process that reads documents does not start; reinstall kbfs."
            ) from None
        try:
            self._file.seek(0)
            self._file.truncate()
            async for block in blocks(source):
                self._file.write(block)
            self._file.flush()
        except OSError as error:
            raise KbfsError(f"A document cannot be copied to TMPDIR: {error.strerror}.") from None
        try:
            return await self._ask(Job(self._file.fileno(), container))
        except Died as death:
            if death.was_stopped:
                raise KbfsError("The process that reads documents was stopped.") from None
            if death.is_late:
                return Result(cause="too slow")
            return Result(cause="too large" if death.lacked_memory else "broken")

    async def _ask(self, job: Job) -> Result:
        self._worker = self._worker or Worker("kbfs.extraction.worker", [self._file.fileno()])
        ask = self._worker.ask
        return await trio.to_thread.run_sync(ask, job, results.MOST_SECONDS, abandon_on_cancel=True)

    async def keep(self, reader: Reader, due: DueText) -> None:
        """Reads a content, and stores its text unless the base's rules refuse that."""
        source = Contents(reader).source(Content(due.hash, due.size))
        result = await self.read(source, due.container)
        if reader.rules and await guard.breaches(reader.rules, InMemory(result.data)):
            result = Result(cause="denied")
        await reader.database.keep_text(
            reader.base.id,
            due.node,
            due.hash,
            {"parts": [*result.parts], "is_markup": result.is_markup, "cause": result.cause},
            result.data,
        )
