"""Makes one change by path as an agent's whole turn, and not as a command.

A command is refused where its agent's link asks for review, or where listing safety objects. A turn
leaves a proposal or a hold there, for a person to decide.
"""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

import trio

from kbfs.model.errors import Remedy, Unknown
from kbfs.model.reports import Report
from kbfs.run import LiveRun, Workspace
from kbfs.store.calls import Database

T = TypeVar("T")

_LEASE = 600  # seconds; nothing renews it, so it is long enough to store a large document
_current: ContextVar["Turn | None"] = ContextVar("turn", default=None)


class Turn:
    """An agent's run of one change."""

    def __init__(self, agent: str, digest: str | None = None) -> None:
        self._agent = agent
        self.digest = digest  # of the text that the change was made from; see `Expected`
        self.report: Report | None = None  # once it has ended

    @staticmethod
    def current() -> "Turn | None":
        return _current.get()

    @contextlib.contextmanager
    def taking(self) -> Iterator[None]:
        """Makes this task's next write, move or removal in this turn."""
        before = _current.set(self)
        try:
            yield
        finally:
            _current.reset(before)

    async def make(
        self, database: Database, base: str, label: str, work: Callable[[Workspace], Awaitable[T]]
    ) -> T:
        run = await LiveRun.start(database, self._agent, mode="tools", label=label, lease=_LEASE)
        try:
            for workspace in run.bases.values():
                if workspace.base.name == base:
                    async with workspace.lock:
                        return await work(workspace)
            raise Unknown(f'There is no base "{base}".').advising(Remedy.LIST_BASES)
        finally:
            with trio.CancelScope(shield=True):
                self.report = await run.finish()
