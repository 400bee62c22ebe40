"""A run as tools, as callers hold it: for async code, and for plain code."""

import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

import trio

from kbfs import checks, settings
from kbfs.api.portal import Portal
from kbfs.api.session import Session
from kbfs.frontends.tools.calls import Effect
from kbfs.frontends.tools.definitions import ToolDefinition
from kbfs.frontends.tools.tools import Toolset, offered
from kbfs.model import wording
from kbfs.model.errors import KbfsError
from kbfs.model.records import Pending, Status
from kbfs.model.reports import Report
from kbfs.run import LiveRun

P = ParamSpec("P")
T = TypeVar("T")


class Started:
    """A tools run on its store's loop."""

    def __init__(self, portal: Portal, run: LiveRun, max_bytes: int) -> None:
        self.portal = portal
        self.toolset = Toolset(run, max_bytes)
        self.result: Report | KbfsError | None = None
        self._alive = trio.CancelScope()
        portal.start(self._keep_alive)

    @classmethod
    async def start(
        cls, session: Session, agent: str, label: str | None, max_bytes: int
    ) -> "Started":
        assert session.portal
        run = await session.of(None, None).run(
            lambda: LiveRun.start(
                session.database,
                agent,
                mode="tools",
                label=label,
                lease=settings.lease(),
                cache=session.cache,
                recovers=session.is_time_to_recover(),
            )
        )
        return cls(session.portal, run, max_bytes)

    async def _keep_alive(self) -> None:
        with self._alive:
            await self.toolset.run.keep_alive()

    async def end(self) -> Report:
        try:
            self.result = await self.toolset.finish()
        except KbfsError as error:
            self.result = KbfsError(
                f"Run {self.toolset.run.id} could not be reconciled, so its journal will be held "
                f"once its lease is over: {error}"
            )
            raise self.result from None
        finally:
            self._alive.cancel()
        return self.result


async def _status(toolset: Toolset) -> Status:
    """The open conflicts, the holds and the pending journal."""
    status = await toolset.status()
    journal = [Pending(**each) for each in status.as_json()["journal"]]
    return Status(status.conflicts, status.holds, journal, status.text())


async def _saw(toolset: Toolset, path: str, data: bytes | str) -> bool:
    """Vouches that the model was shown `data` as the whole of this document, as in its prompt. It
    says whether a version has that content."""
    path, data = checks.text(path, "path"), checks.content(data, "data")
    return await toolset.perform(Effect.READS, lambda documents: documents.saw(path, data))


class _ToolRun:
    def __init__(self, started: Started) -> None:
        run = started.toolset.run
        self.id: str = run.id
        self.bases: tuple[str, ...] = tuple(run.bases)
        self.max_bytes: int = started.toolset.max_bytes
        self.prompt: str = wording.tools_prompt([base.access for base in run.bases.values()])
        self.definitions: tuple[ToolDefinition, ...] = offered(read_only=run.read_only)
        self._started = started

    def __repr__(self) -> str:
        return f"<kbfs tools run {self.id}>"

    @property
    def report(self) -> Report:
        """What the run did, once the block is left. If it could not be ended, this raises why."""
        result = self._started.result
        if isinstance(result, Report):
            return result
        raise result or KbfsError(f"Run {self.id} has not ended; read its report after the block.")


def _blocking(
    method: Callable[Concatenate[Toolset, P], Awaitable[T]],
) -> Callable[Concatenate[_ToolRun, P], T]:
    @functools.wraps(method)
    def call(self: _ToolRun, /, *args: P.args, **options: P.kwargs) -> T:
        return on_loop(self, lambda toolset: method(toolset, *args, **options))

    return call


def _carried(
    method: Callable[Concatenate[Toolset, P], Awaitable[T]],
) -> Callable[Concatenate[_ToolRun, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: _ToolRun, /, *args: P.args, **options: P.kwargs) -> T:
        return await on_loop_async(self, lambda toolset: method(toolset, *args, **options))

    return call


def on_loop(run: _ToolRun, work: Callable[[Toolset], Awaitable[T]]) -> T:
    """Carries work to a run's toolset. The adapters build their commands on this."""
    started = _live(run)
    return started.portal.call(lambda: work(started.toolset))


async def on_loop_async(run: _ToolRun, work: Callable[[Toolset], Awaitable[T]]) -> T:
    started = _live(run)
    return await started.portal.call_async(lambda: work(started.toolset))


def _live(run: _ToolRun) -> Started:
    if run._started.result:
        raise KbfsError(f"Run {run.id} has ended; its report says what was left open.")
    return run._started


class ToolRun(_ToolRun):
    """What `with kbfs.tools(...)` gives. Each tool gives text for the model, or raises an error
    whose text is for the model. Threads may share it."""

    list = _blocking(Toolset.list)
    glob = _blocking(Toolset.glob)
    grep = _blocking(Toolset.grep)
    search = _blocking(Toolset.search)
    read = _blocking(Toolset.read)
    history = _blocking(Toolset.history)
    edit = _blocking(Toolset.edit)
    append = _blocking(Toolset.append)
    write = _blocking(Toolset.write)
    move = _blocking(Toolset.move)
    delete = _blocking(Toolset.delete)
    call = _blocking(Toolset.call)
    notices = _blocking(Toolset.notices)
    checkpoint = _blocking(Toolset.checkpoint)
    status = _blocking(_status)
    saw = _blocking(_saw)


class AsyncToolRun(_ToolRun):
    """What `async with kbfs.tools(...)` gives: `ToolRun` with `await`. Tasks may share it."""

    list = _carried(Toolset.list)
    glob = _carried(Toolset.glob)
    grep = _carried(Toolset.grep)
    search = _carried(Toolset.search)
    read = _carried(Toolset.read)
    history = _carried(Toolset.history)
    edit = _carried(Toolset.edit)
    append = _carried(Toolset.append)
    write = _carried(Toolset.write)
    move = _carried(Toolset.move)
    delete = _carried(Toolset.delete)
    call = _carried(Toolset.call)
    notices = _carried(Toolset.notices)
    checkpoint = _carried(Toolset.checkpoint)
    status = _carried(_status)
    saw = _carried(_saw)
