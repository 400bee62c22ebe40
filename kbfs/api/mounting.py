"""A run as a context manager. The daemon does the work, so this loads neither trio nor asyncpg."""

import os
import pwd
import threading
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbfs import checks, settings
from kbfs.api import waiting
from kbfs.frontends.daemon import client, places, starting
from kbfs.model.errors import KbfsError
from kbfs.model.reports import Checkpoint, Report
from kbfs.variables import MOUNT_VARIABLE

if TYPE_CHECKING:
    from kbfs.model.records import Status

_LARGEST_ID = 2**32 - 2


def mount(
    agent: str,
    folder: checks.Folder,
    *,
    copy: bool = False,
    live: bool = False,
    database_url: str | None = None,
    token: checks.Token | None = None,
    trust_reads: bool = False,
    label: str | None = None,
    uid: int | None = None,
    gid: int | None = None,
) -> "Mount":
    """One run of `agent` at an empty folder, for the length of a `with` or `async with` block.

    `copy` gives it plain files, with no FUSE, and `live` brings others' changes into those. `label`
    is kept with the run. `uid` and `gid` let root serve another user. `database_url` and `token`
    are as for `connect`.
    """
    start = partial(
        starting.start,
        checks.text(agent, "agent"),
        checks.folder(folder),
        checks.optional_text(database_url, "database_url"),
        token=checks.optional_token(token),
        copy=bool(copy),
        live=bool(live),
        trust_reads=bool(trust_reads),
        label=checks.optional_text(label, "label"),
        uid=checks.optional_number(uid, "uid", _LARGEST_ID),
        gid=checks.optional_number(gid, "gid", _LARGEST_ID),
        tied=True,
    )
    return Mount(start)


class _Run:
    def __init__(self, daemon: starting.Daemon) -> None:
        self.id: str = daemon.ready["run"]
        self.path = Path(daemon.options.path)
        self.bases: tuple[str, ...] = tuple(daemon.ready["bases"])
        self._daemon = daemon
        self._ending: Future[Report] | None = None
        self._asking = threading.Lock()
        self._untold: list[str] = []

    def __repr__(self) -> str:
        return f"<kbfs run {self.id} at {self.path}>"

    @property
    def report(self) -> Report:
        """What the run did, once the block is left. If it could not be ended, this raises why."""
        if self._ending is None or not self._ending.done():
            raise KbfsError(f"Run {self.id} has not ended; read its report after the block.")
        return self._ending.result()

    def env(self) -> dict[str, str]:
        """The environment for the agent's command: this one, without the store's secrets."""
        found = settings.without_secrets() | {MOUNT_VARIABLE: str(self.path)}
        uid = self._daemon.options.uid
        return found if uid == os.geteuid() else found | _identity(uid)

    def _served(self) -> places.Served:
        served = None if self._ending else places.at(self.path)
        if served is None or served.run != self.id:
            raise KbfsError(f"Run {self.id} has ended; its report says what was left open.")
        return served

    def _ask(self, *, only_new: bool) -> dict[str, Any]:
        return client.ask(self._served(), "news" if only_new else "status")

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(**client.ask(self._served(), "checkpoint"))

    def _saw(self, path: checks.Folder, data: bytes | str) -> bool:
        return client.saw(self._served(), checks.folder(path), checks.content(data, "data"))

    def _use_token(self, token: checks.Token) -> None:
        client.give_token(self._served().path, checks.token(token))

    def _fetch_notices(self) -> None:
        """The daemon tells each only once, so they are kept here in case the caller has left."""
        with self._asking:
            self._untold.append(self._ask(only_new=True)["text"])

    def _take_notices(self) -> str:
        texts = []
        while True:
            try:
                texts.append(self._untold.pop(0))
            except IndexError:
                return "".join(texts)

    def _status(self) -> "Status":
        from kbfs.model.records import Conflict, Hold, Pending, Status

        def timed(fields: dict[str, Any]) -> dict[str, Any]:
            return fields | {"at": datetime.fromisoformat(fields["at"])}

        answer = self._ask(only_new=False)
        internal = dict.fromkeys(("node", "refused", "stored", "basis"))
        return Status(
            [Conflict(**timed(each | internal)) for each in answer["conflicts"]],
            [Hold(**timed(each)) for each in answer["holds"]],
            [Pending(**each) for each in answer["journal"]],
            answer["text"],
        )

    def _end(self) -> Future[Report]:
        self._ending = waiting.in_thread(partial(_stop, self._daemon))
        return self._ending


class Run(_Run):
    """What `with kbfs.mount(...)` gives."""

    def notices(self) -> str:
        """What was refused, held or journaled since the last call, in words for the agent."""
        self._fetch_notices()
        return self._take_notices()

    def status(self) -> "Status":
        """The open conflicts, the holds and the pending journal."""
        return self._status()

    def checkpoint(self) -> Checkpoint:
        """Reconciles the journal now, so that others see it, and goes on."""
        return self._checkpoint()

    def saw(self, path: checks.Folder, data: bytes | str) -> bool:
        """Vouches that the model was shown `data` as the whole of this file. The basis moves to the
        version with that content. It says whether there is one."""
        return self._saw(path, data)

    def use_token(self, token: checks.Token) -> None:
        """Lets the run go on with another token."""
        self._use_token(token)


class AsyncRun(_Run):
    """What `async with kbfs.mount(...)` gives."""

    async def notices(self) -> str:
        """What was refused, held or journaled since the last call, in words for the agent."""
        await waiting.aside(self._fetch_notices)
        return self._take_notices()

    async def status(self) -> "Status":
        """The open conflicts, the holds and the pending journal."""
        return await waiting.aside(self._status)

    async def checkpoint(self) -> Checkpoint:
        """Reconciles the journal now, so that others see it, and goes on."""
        return await waiting.aside(self._checkpoint)

    async def saw(self, path: checks.Folder, data: bytes | str) -> bool:
        """Vouches that the model was shown `data` as the whole of this file. The basis moves to the
        version with that content. It says whether there is one."""
        return await waiting.aside(partial(self._saw, path, data))

    async def use_token(self, token: checks.Token) -> None:
        """Lets the run go on with another token."""
        await waiting.aside(partial(self._use_token, token))


class Mount:
    """What `kbfs.mount` returns. Nothing is mounted until it is entered."""

    _run: _Run

    def __init__(self, start: Callable[..., starting.Daemon]) -> None:
        self._start = start
        self._unused = threading.Lock()

    def __enter__(self) -> Run:
        self._claim()
        self._run = run = Run(self._start())
        return run

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        ending = self._run._end()
        waiting.see_through(ending)
        waiting.tell_failure(ending, error)

    async def __aenter__(self) -> AsyncRun:
        self._claim()
        spawned: Future[starting.Daemon] = Future()
        begun = waiting.in_thread(partial(self._start, on_spawn=spawned.set_result))
        try:
            await waiting.until_done(begun)
        except BaseException:
            spawned.add_done_callback(lambda daemon: daemon.result().stop())
            stopping = waiting.in_thread(lambda: _stop(begun.result()))
            await waiting.until_done(stopping, shield=True)
            raise
        self._run = run = AsyncRun(begun.result())
        return run

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        ending = self._run._end()
        await waiting.until_done(ending, shield=True)
        waiting.tell_failure(ending, error)

    def _claim(self) -> None:
        if not self._unused.acquire(blocking=False):
            raise RuntimeError("A mount is for one run; call kbfs.mount() again.")


def _stop(daemon: starting.Daemon) -> Report:
    daemon.stop()
    return daemon.wait()


def _identity(uid: int) -> dict[str, str]:
    """Gives a user's own variables. With root's HOME, git and others would fail on files that they
    cannot read."""
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        return {"HOME": "/", "USER": str(uid), "LOGNAME": str(uid)}
    return {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
