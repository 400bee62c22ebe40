"""The store as callers hold it: for async code, and for plain code."""

import contextlib
import functools
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, Self, TypeVar

import trio

from kbfs import settings
from kbfs.api import checks, waiting
from kbfs.api.bases import Bases
from kbfs.api.decisions import Decisions
from kbfs.api.documents import Documents
from kbfs.api.history import History
from kbfs.api.links import Links
from kbfs.api.members import Members
from kbfs.api.monitoring import Monitoring
from kbfs.api.pages import Pages
from kbfs.api.portal import Portal
from kbfs.api.review import Review
from kbfs.api.searching import Searching
from kbfs.api.session import Session
from kbfs.api.tooling import MAX_BYTES, Tools
from kbfs.api.upkeep import Upkeep
from kbfs.frontends.daemon import inside
from kbfs.model.members import ROLES, Role, Viewpoint
from kbfs.store.opening import is_behind, open_store

P = ParamSpec("P")
T = TypeVar("T")


class AsyncStore(
    Bases,
    Links,
    Members,
    Documents,
    Decisions,
    Review,
    History,
    Pages,
    Searching,
    Upkeep,
    Monitoring,
):
    """What `kbfs.connect_async` gives. Any number of tasks may share it."""

    def acting_as(self, author: str) -> "AsyncStore":
        """The same connection, with its changes recorded under another name."""
        return AsyncStore(self._session, checks.author(author, "author"), self._viewpoint)

    def seen_by(self, user: str, role: Role = "viewer") -> "AsyncStore":
        """The same connection, acting as this person. The bases in which they lack the role seem
        not to exist. What they may do in the others is for the caller to check."""
        viewpoint = Viewpoint(checks.person(user, "user"), checks.choice(role, "role", ROLES))
        return AsyncStore(self._session, viewpoint.user, viewpoint)

    def tools(self, agent: str, *, label: str | None = None, max_bytes: int = MAX_BYTES) -> Tools:
        """As `kbfs.tools`, on this connection. End the run before the store is closed."""
        return Tools(lambda: contextlib.nullcontext(self._session), agent, label, max_bytes)


def _blocking(
    method: Callable[Concatenate[AsyncStore, P], Awaitable[T]],
) -> Callable[Concatenate["Store", P], T]:
    @functools.wraps(method)
    def call(self: "Store", /, *args: P.args, **options: P.kwargs) -> T:
        return self._portal.call(functools.partial(method, self._store, *args, **options))

    return call


class Store:
    """What `kbfs.connect` gives: `AsyncStore` without `await`. Threads may share it."""

    def __init__(self, store: AsyncStore, portal: Portal) -> None:
        self._store = store
        self._portal = portal

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the connection, and the calls that other threads have under way."""
        waiting.see_through(self._portal.close())

    def acting_as(self, author: str) -> "Store":
        """The same connection, with its changes recorded under another name."""
        return Store(self._store.acting_as(author), self._portal)

    def seen_by(self, user: str, role: Role = "viewer") -> "Store":
        """The same connection, acting as this person, from whom other bases are hidden."""
        return Store(self._store.seen_by(user, role), self._portal)

    def tools(self, agent: str, *, label: str | None = None, max_bytes: int = MAX_BYTES) -> Tools:
        """As `kbfs.tools`, on this connection. End the run before the store is closed."""
        return self._store.tools(agent, label=label, max_bytes=max_bytes)

    bases = _blocking(AsyncStore.bases)
    base = _blocking(AsyncStore.base)
    create_base = _blocking(AsyncStore.create_base)
    configure_base = _blocking(AsyncStore.configure_base)
    prunable = _blocking(AsyncStore.prunable)
    scan = _blocking(AsyncStore.scan)
    delete_base = _blocking(AsyncStore.delete_base)
    links = _blocking(AsyncStore.links)
    link = _blocking(AsyncStore.link)
    unlink = _blocking(AsyncStore.unlink)
    prompt = _blocking(AsyncStore.prompt)
    credential = _blocking(AsyncStore.credential)
    revoke_credential = _blocking(AsyncStore.revoke_credential)
    members = _blocking(AsyncStore.members)
    add_member = _blocking(AsyncStore.add_member)
    remove_member = _blocking(AsyncStore.remove_member)

    documents = _blocking(AsyncStore.documents)
    children = _blocking(AsyncStore.children)
    read = _blocking(AsyncStore.read)
    stream = _blocking(AsyncStore.stream)
    write = _blocking(AsyncStore.write)
    remove = _blocking(AsyncStore.remove)
    make_folder = _blocking(AsyncStore.make_folder)
    move = _blocking(AsyncStore.move)
    empty = _blocking(AsyncStore.empty)
    import_folder = _blocking(AsyncStore.import_folder)
    sync_folder = _blocking(AsyncStore.sync_folder)
    export_folder = _blocking(AsyncStore.export_folder)

    conflicts = _blocking(AsyncStore.conflicts)
    conflict = _blocking(AsyncStore.conflict)
    conflict_bytes = _blocking(AsyncStore.conflict_bytes)
    conflict_stream = _blocking(AsyncStore.conflict_stream)
    conflict_diffs = _blocking(AsyncStore.conflict_diffs)
    resolve = _blocking(AsyncStore.resolve)
    resolve_many = _blocking(AsyncStore.resolve_many)
    alerts = _blocking(AsyncStore.alerts)
    holds = _blocking(AsyncStore.holds)
    hold = _blocking(AsyncStore.hold)
    hold_entries = _blocking(AsyncStore.hold_entries)
    confirm_hold = _blocking(AsyncStore.confirm_hold)
    dismiss_hold = _blocking(AsyncStore.dismiss_hold)

    proposals = _blocking(AsyncStore.proposals)
    proposal = _blocking(AsyncStore.proposal)
    proposal_details = _blocking(AsyncStore.proposal_details)
    approve = _blocking(AsyncStore.approve)
    reject = _blocking(AsyncStore.reject)

    runs = _blocking(AsyncStore.runs)
    run_details = _blocking(AsyncStore.run_details)
    undone_by = _blocking(AsyncStore.undone_by)
    versions = _blocking(AsyncStore.versions)
    feed = _blocking(AsyncStore.feed)
    diff = _blocking(AsyncStore.diff)
    diff_run = _blocking(AsyncStore.diff_run)
    trash = _blocking(AsyncStore.trash)
    restore = _blocking(AsyncStore.restore)
    recover = _blocking(AsyncStore.recover)
    undo = _blocking(AsyncStore.undo)

    stat = _blocking(AsyncStore.stat)
    locate = _blocking(AsyncStore.locate)
    follow = _blocking(AsyncStore.follow)
    browse = _blocking(AsyncStore.browse)
    count = _blocking(AsyncStore.count)
    find = _blocking(AsyncStore.find)
    search = _blocking(AsyncStore.search)
    browse_trash = _blocking(AsyncStore.browse_trash)
    browse_runs = _blocking(AsyncStore.browse_runs)
    run_info = _blocking(AsyncStore.run_info)
    browse_changes = _blocking(AsyncStore.browse_changes)
    browse_conflicts = _blocking(AsyncStore.browse_conflicts)
    browse_hold = _blocking(AsyncStore.browse_hold)

    grep = _blocking(AsyncStore.grep)
    rank = _blocking(AsyncStore.rank)
    tally = _blocking(AsyncStore.tally)
    build_index = _blocking(AsyncStore.build_index)
    drop_index = _blocking(AsyncStore.drop_index)
    unindexed = _blocking(AsyncStore.unindexed)

    gc = _blocking(AsyncStore.gc)
    purge = _blocking(AsyncStore.purge)
    check = _blocking(AsyncStore.check)
    waiting = _blocking(AsyncStore.waiting)
    ping = _blocking(AsyncStore.ping)
    metrics = _blocking(AsyncStore.metrics)


async def open_in(portal: Portal, url: str | None, author: str | None) -> AsyncStore:
    author = None if author is None else checks.author(author, "author")
    url = inside.database_url(checks.optional_text(url, "url"))
    database = await portal.resources.enter_async_context(open_store(url, settings.timeout()))
    return AsyncStore(Session(database, portal), author)


def run_in_store(url: str | None, work: Callable[[AsyncStore], Awaitable[None]]) -> None:
    """Runs a command's work. It has its loop to itself, so the store needs no thread."""

    async def main(address: str) -> None:
        async with open_store(address, settings.timeout()) as database:
            await work(AsyncStore(Session(database)))

    trio.run(main, inside.database_url(url))


def needs_upgrade(url: str) -> bool:
    """Asks a store whether it is behind this kbfs, and changes nothing."""
    return trio.run(is_behind, url, settings.timeout())
