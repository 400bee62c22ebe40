"""Starts and ends a run as tools. What is slow to import comes later, off the caller's loop."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from kbfs import checks, settings
from kbfs.api import waiting
from kbfs.api.connecting import connect

if TYPE_CHECKING:
    from kbfs.api.session import Session
    from kbfs.api.store import Store
    from kbfs.api.tool_runs import AsyncToolRun, Started, ToolRun

MAX_BYTES = 40_000  # of one answer, by default; deepagents cuts at 80,000 characters
MCP_MAX_BYTES = 9000  # Codex cuts a result at about 10 KB, the least of the common clients
MAX_BYTES_RANGE = 1000, 10_000_000


def tools(
    agent: str,
    *,
    database_url: str | None = None,
    token: checks.Token | None = None,
    label: str | None = None,
    max_bytes: int = MAX_BYTES,
) -> "Tools":
    """One run of `agent` as tools, for the length of a `with` or `async with` block.

    It needs no daemon, folder or FUSE. The runs that are live in a process share their connections
    to a store. `label` is kept with the run. `max_bytes` bounds each answer, and must be below what
    the harness cuts off, or else the model is taken to know lines that it never got.
    """
    url = checks.optional_text(database_url, "database_url")
    session = partial(_shared, url, checks.optional_token(token))
    return Tools(session, agent, label, max_bytes)


class Tools:
    """What `kbfs.tools` and a store's `tools` return. Nothing starts until it is entered."""

    _started: "Started"

    def __init__(
        self,
        session: Callable[[], AbstractContextManager["Session"]],
        agent: str,
        label: str | None,
        max_bytes: int,
    ) -> None:
        self._session = session
        self._agent = checks.text(agent, "agent")
        self._label = checks.optional_text(label, "label")
        least, most = MAX_BYTES_RANGE
        self._max_bytes = checks.number(max_bytes, "max_bytes", most, least)
        self._unused = threading.Lock()
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "ToolRun":
        self._claim()
        self._start()
        from kbfs.api.tool_runs import ToolRun

        return ToolRun(self._started)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        waiting.see_through(ending := waiting.in_thread(self._end))
        waiting.tell_failure(ending, error)

    async def __aenter__(self) -> "AsyncToolRun":
        self._claim()
        starting: Future[None] = waiting.in_thread(self._start)
        try:
            await waiting.until_done(starting)
        except BaseException:
            await waiting.until_done(
                waiting.in_thread(partial(self._abandon, starting)), shield=True
            )
            raise
        starting.result()
        from kbfs.api.tool_runs import AsyncToolRun

        return AsyncToolRun(self._started)

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await waiting.until_done(ending := waiting.in_thread(self._end), shield=True)
        waiting.tell_failure(ending, error)

    def _claim(self) -> None:
        if not self._unused.acquire(blocking=False):
            raise RuntimeError("These tools are for one run; call tools() again.")

    def _start(self) -> None:
        from kbfs.api.tool_runs import Started

        with contextlib.ExitStack() as stack:
            session = stack.enter_context(self._session())
            start = partial(Started.start, session, self._agent, self._label, self._max_bytes)
            self._started = session.block(start)
            self._stack = stack.pop_all()

    def _abandon(self, starting: Future[None]) -> None:
        if starting.exception() is None:
            self._end()

    def _end(self) -> None:
        with self._stack:
            self._started.portal.call(self._started.end)


class _Connection:
    """A store that stays open for as long as any run uses it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.store: Store | None = None
        self.users = 0


# The process is in the key, as a connection does not survive a fork.
_CONNECTIONS = WeakValueDictionary[tuple[object, ...], _Connection]()


@contextlib.contextmanager
def _shared(url: str | None, token: checks.Token | None) -> Iterator["Session"]:
    named = settings.named_url(url) or str(settings.home())
    key = os.getpid(), named, settings.token_for(named, checks.optional_token(token))
    shared = _CONNECTIONS.setdefault(key, _Connection())
    with shared.lock:
        store = shared.store = shared.store or connect(url, token=token)
        shared.users += 1
    try:
        yield store._store._session
    finally:
        with shared.lock:
            shared.users -= 1
            if not shared.users:
                shared.store = None
                store.close()
