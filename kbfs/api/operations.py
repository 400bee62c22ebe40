"""The store's methods, listed once for both `AsyncStore` and `Store`.

A feature writes each operation as an async function whose first argument is the database. Its other
arguments and its docstring are those of the method. A feature is imported when one of its methods
is first looked up, since a command uses few.
"""

import functools
import importlib
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from kbfs.api.session import Session, Stream
from kbfs.model.pages import More
from kbfs.store.calls import Database


class _Dotted:
    """A dotted name that is only noted, and not looked up."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, part: str) -> "_Dotted":
        return _Dotted(f"{self._name}.{part}")

    def __str__(self) -> str:
        return self._name


# The type checker sees the functions in the list below. At run time it has only their names.
if TYPE_CHECKING:
    import kbfs.admin.bases
    import kbfs.admin.links
    import kbfs.admin.members
    import kbfs.admin.monitoring
    import kbfs.admin.pruning
    import kbfs.admin.redacting
    import kbfs.admin.scanning
    import kbfs.admin.splitting
    import kbfs.admin.tokens
    import kbfs.conflicts.alerts
    import kbfs.conflicts.attempts
    import kbfs.conflicts.holds
    import kbfs.conflicts.operations
    import kbfs.conflicts.resolving
    import kbfs.documents.browsing
    import kbfs.documents.following
    import kbfs.documents.moves
    import kbfs.documents.operations
    import kbfs.events.reading
    import kbfs.events.webhooks
    import kbfs.extraction.operations
    import kbfs.history.blame
    import kbfs.history.feed
    import kbfs.history.operations
    import kbfs.history.patches
    import kbfs.history.restore
    import kbfs.history.since
    import kbfs.history.snapshots
    import kbfs.history.undo
    import kbfs.history.undo_record
    import kbfs.review.deciding
    import kbfs.review.showing
    import kbfs.search.operations
    import kbfs.settling
    import kbfs.store.runs
    import kbfs.sync.exporting
    import kbfs.sync.importing
    import kbfs.sync.syncing
    import kbfs.sync.to_git.operation
    import kbfs.sync.trying
    import kbfs.upkeep.operations
    from kbfs.api.store import AsyncStore, Store
else:
    kbfs = _Dotted("kbfs")

P = ParamSpec("P")
T = TypeVar("T")
_MethodFor = Callable[[Any], Any]


class Operation(Generic[P, T]):
    """A row of the list below. Each of the two stores replaces it by a method of its own kind."""

    def __init__(self, function: Callable[Concatenate[Database, P], Awaitable[T]]) -> None:
        self._module, _, self._name = str(function).rpartition(".")
        self.is_streamed = False

    @functools.cached_property
    def function(self) -> Any:
        return getattr(importlib.import_module(self._module), self._name)

    def signature(self) -> inspect.Signature:
        """The method's, which has `self` in the place of the database."""
        signature = inspect.signature(self.function)
        first, *others = signature.parameters.values()
        signature = signature.replace(parameters=[inspect.Parameter("self", first.kind), *others])
        return signature.replace(return_annotation=Stream) if self.is_streamed else signature

    async def run(self, session: Session, args: Any, options: Any) -> Any:
        result: Any = await session.run(lambda: self.function(session.database, *args, **options))
        return Stream(session, result) if self.is_streamed else result

    if TYPE_CHECKING:

        @overload
        def __get__(
            self, store: AsyncStore, owner: type
        ) -> Callable[P, Coroutine[Any, Any, T]]: ...
        @overload
        def __get__(self, store: Store, owner: type) -> Callable[P, T]: ...
        def __get__(self, store: object, owner: type) -> Any: ...


def streamed(
    function: Callable[Concatenate[Database, P], Awaitable[More[T]]],
) -> Operation[P, Stream[T]]:
    """An operation whose result is fetched as it is read."""
    operation: Operation[P, Any] = Operation(function)
    operation.is_streamed = True
    return operation


class _Unmade:
    """Holds a method's place in a store's class until it is first looked up."""

    def __init__(self, cls: type, name: str, method_for: _MethodFor) -> None:
        self._cls = cls
        self._name = name
        self._method_for = method_for

    def __get__(self, store: object, owner: type | None = None) -> Any:
        row = vars(Operations)[self._name]
        method: Any = functools.wraps(row.function)(self._method_for(row))
        method.__signature__ = row.signature()
        setattr(self._cls, self._name, method)
        return method.__get__(store, owner)


class Operations:
    """The base class of both stores."""

    def __init_subclass__(cls, method_for: _MethodFor | None = None) -> None:
        for name, row in vars(Operations).items():
            if method_for and isinstance(row, Operation):
                setattr(cls, name, _Unmade(cls, name, method_for))

    bases = Operation(kbfs.admin.bases.bases)
    base = Operation(kbfs.admin.bases.base)
    create_base = Operation(kbfs.admin.bases.create_base)
    configure_base = Operation(kbfs.admin.bases.configure_base)
    prunable = Operation(kbfs.admin.bases.prunable)
    scan = Operation(kbfs.admin.scanning.scan)
    redact = Operation(kbfs.admin.redacting.redact)
    split_base = Operation(kbfs.admin.splitting.split_base)
    delete_base = Operation(kbfs.admin.bases.delete_base)
    links = Operation(kbfs.admin.links.links)
    link = Operation(kbfs.admin.links.link)
    unlink = Operation(kbfs.admin.links.unlink)
    unlinked = Operation(kbfs.admin.links.unlinked)
    prompt = Operation(kbfs.admin.links.prompt)
    credential = Operation(kbfs.admin.links.credential)
    revoke_credential = Operation(kbfs.admin.links.revoke_credential)
    members = Operation(kbfs.admin.members.members)
    add_member = Operation(kbfs.admin.members.add_member)
    remove_member = Operation(kbfs.admin.members.remove_member)
    create_token = Operation(kbfs.admin.tokens.create_token)
    tokens = Operation(kbfs.admin.tokens.tokens)
    revoke_token = Operation(kbfs.admin.tokens.revoke_token)
    use_token = Operation(kbfs.admin.tokens.use_token)
    gc = Operation(kbfs.admin.pruning.gc)
    upkeep = Operation(kbfs.upkeep.operations.upkeep)
    lags = Operation(kbfs.upkeep.operations.lags)
    purge = Operation(kbfs.admin.pruning.purge)
    check = Operation(kbfs.admin.monitoring.check)
    waiting = Operation(kbfs.admin.monitoring.waiting)
    ping = Operation(kbfs.admin.monitoring.ping)
    metrics = Operation(kbfs.admin.monitoring.metrics)

    documents = Operation(kbfs.documents.operations.documents)
    children = Operation(kbfs.documents.operations.children)
    read = Operation(kbfs.documents.operations.read)
    stream = streamed(kbfs.documents.operations.stream)
    write = Operation(kbfs.documents.operations.write)
    remove = Operation(kbfs.documents.operations.remove)
    make_folder = Operation(kbfs.documents.operations.make_folder)
    move = Operation(kbfs.documents.operations.move)
    empty = Operation(kbfs.documents.operations.empty)
    stat = Operation(kbfs.documents.browsing.stat)
    locate = Operation(kbfs.documents.browsing.locate)
    follow = Operation(kbfs.documents.following.follow)
    trace = Operation(kbfs.documents.moves.trace)
    browse = Operation(kbfs.documents.browsing.browse)
    count = Operation(kbfs.documents.browsing.count)
    find = Operation(kbfs.documents.browsing.find)
    import_folder = Operation(kbfs.sync.importing.import_folder)
    sync_folder = Operation(kbfs.sync.syncing.sync_folder)
    export_folder = Operation(kbfs.sync.exporting.export_folder)
    export_to_git = Operation(kbfs.sync.to_git.operation.export_to_git)

    conflicts = Operation(kbfs.conflicts.operations.conflicts)
    browse_conflicts = Operation(kbfs.conflicts.operations.browse_conflicts)
    conflict = Operation(kbfs.conflicts.operations.conflict)
    conflict_document = Operation(kbfs.conflicts.operations.conflict_document)
    conflict_bytes = Operation(kbfs.conflicts.operations.conflict_bytes)
    conflict_stream = streamed(kbfs.conflicts.operations.conflict_stream)
    conflict_diffs = Operation(kbfs.conflicts.operations.conflict_diffs)
    resolve = Operation(kbfs.conflicts.resolving.resolve)
    resolve_many = Operation(kbfs.conflicts.resolving.resolve_many)
    overtaken = Operation(kbfs.conflicts.attempts.overtaken)
    alerts = streamed(kbfs.conflicts.alerts.alerts)
    holds = Operation(kbfs.conflicts.holds.holds)
    browse_holds = Operation(kbfs.conflicts.holds.browse_holds)
    hold = Operation(kbfs.conflicts.holds.hold)
    hold_entries = Operation(kbfs.conflicts.holds.hold_entries)
    browse_hold = Operation(kbfs.conflicts.holds.browse_hold)
    confirm_hold = Operation(kbfs.conflicts.holds.confirm_hold)
    dismiss_hold = Operation(kbfs.conflicts.holds.dismiss_hold)

    proposals = Operation(kbfs.review.showing.proposals)
    browse_proposals = Operation(kbfs.review.showing.browse_proposals)
    proposal = Operation(kbfs.review.showing.proposal)
    proposal_details = Operation(kbfs.review.showing.proposal_details)
    export_proposal = Operation(kbfs.sync.trying.export_proposal)
    archive_proposal = streamed(kbfs.sync.trying.archive_proposal)
    approve = Operation(kbfs.review.deciding.approve)
    reject = Operation(kbfs.review.deciding.reject)
    settle = Operation(kbfs.settling.settle)

    events = Operation(kbfs.events.reading.events)
    follow_events = streamed(kbfs.events.reading.follow_events)
    settings_log = Operation(kbfs.events.reading.settings_log)
    add_webhook = Operation(kbfs.events.webhooks.add_webhook)
    webhooks = Operation(kbfs.events.webhooks.webhooks)
    remove_webhook = Operation(kbfs.events.webhooks.remove_webhook)

    runs = Operation(kbfs.history.operations.runs)
    browse_runs = Operation(kbfs.history.operations.browse_runs)
    run_info = Operation(kbfs.history.operations.run_info)
    run_report = Operation(kbfs.history.operations.run_report)
    run_details = Operation(kbfs.history.operations.run_details)
    browse_changes = Operation(kbfs.history.operations.browse_changes)
    undone_by = Operation(kbfs.history.operations.undone_by)
    recover = Operation(kbfs.store.runs.recover)
    versions = Operation(kbfs.history.operations.versions)
    blame = Operation(kbfs.history.blame.blame)
    diff = Operation(kbfs.history.operations.diff)
    trash = Operation(kbfs.history.operations.trash)
    browse_trash = Operation(kbfs.history.operations.browse_trash)
    feed = streamed(kbfs.history.feed.feed)
    diff_run = Operation(kbfs.history.patches.diff_run)
    diff_since = Operation(kbfs.history.patches.diff_since)
    changes_since = Operation(kbfs.history.since.changes_since)
    snapshots = Operation(kbfs.history.snapshots.snapshots)
    create_snapshot = Operation(kbfs.history.snapshots.create_snapshot)
    delete_snapshot = Operation(kbfs.history.snapshots.delete_snapshot)
    restore = Operation(kbfs.history.restore.restore)
    undo = Operation(kbfs.history.undo.undo)
    undo_record = Operation(kbfs.history.undo_record.undo_record)

    grep = Operation(kbfs.search.operations.grep)
    search = Operation(kbfs.search.operations.search)
    rank = Operation(kbfs.search.operations.rank)
    unread = Operation(kbfs.search.operations.unread)
    text = Operation(kbfs.extraction.operations.text)
    extract = Operation(kbfs.extraction.operations.extract)
    tally = Operation(kbfs.search.operations.tally)
    build_index = Operation(kbfs.search.operations.build_index)
    drop_index = Operation(kbfs.search.operations.drop_index)
    unindexed = Operation(kbfs.search.operations.unindexed)
