"""The one interface to the store: a table of calls, with typed arguments and answers.

Each method under `@call` is a row of that table. It has no body. Calling it hands the row and the
arguments to `Database.perform`, which an implementation writes once for all calls. In `postgres/`,
a call is the SQL function of the same name. In `http/`, it is a request to `kbfs serve`.

A call is one request, and one transaction. It may be repeated if its answer is lost, and it leaves
no state in a connection. The store checks the caller's rights in each.
"""

# mypy: disable-error-code="empty-body"
# ruff: noqa: B027

import abc
import contextlib
import functools
import inspect
from collections.abc import Callable, Coroutine, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from kbfs.model.access import Member, Role, Viewpoint
from kbfs.model.catalog import BaseInfo, LinkInfo, Metrics, Problem, Prunable, Purged
from kbfs.model.change import Blobs, Outcome
from kbfs.model.errors import Invalid
from kbfs.model.events import SettingsChange, WebhookInfo
from kbfs.model.journal import JournalEntry
from kbfs.model.moments import Moment, Snapshot, When
from kbfs.model.nodes import Base, Content, Node
from kbfs.model.pages import Entry
from kbfs.model.records import Authored, Conflict, Hold, Proposal, RunInfo, StoredVersion, TrashNode
from kbfs.model.redaction import Split
from kbfs.model.schema import FORMAT, Schema
from kbfs.model.tokens import TokenInfo
from kbfs.model.tracked import Tracked, Trashed
from kbfs.model.undos import StoredUndo
from kbfs.model.upkeep import Lag
from kbfs.store import messages as m

F = TypeVar("F", bound=Callable[..., Coroutine[Any, Any, Any]])

DEFAULT_TIMEOUT = 10.0
# The patience for work on a whole base, which is bounded by its size and by nothing else.
WHOLE_BASE = 3600


class Call(NamedTuple):
    """One row of the table."""

    name: str
    method: Callable[..., Any]
    # The seconds that it may take beyond the timeout, for as long as the store shows life. If that
    # depends on the arguments, this is a function of them.
    patience: float | Callable[..., float] = 0
    is_urgent: bool = False  # it is short, and a program is waiting for it
    probes: bool = False  # it is tried during an outage too, and its answer ends the outage
    owner_only: bool = False  # no agent may make it
    is_once: bool = False  # a repeat would get another answer, or undo a later call
    server_only: bool = False  # the server makes it for a token, and takes it from no client

    @property
    def signature(self) -> inspect.Signature:
        """The method's, without `self`."""
        return _signature(self.method)

    def patience_for(self, args: tuple[Any, ...]) -> float:
        return self.patience(*args) if callable(self.patience) else self.patience


CALLS: dict[str, Call] = {}


@functools.cache
def _signature(method: Callable[..., Any]) -> inspect.Signature:
    """It is made at its first use, as a process makes few of the calls."""
    return inspect.signature(functools.partial(method, None))


def call(patience: float | Callable[..., float] = 0, **flags: bool) -> Callable[[F], F]:
    """Makes a row of the table from a method's signature. The options are those of `Call`."""

    def register(method: F) -> F:
        row = CALLS[method.__name__] = Call(method.__name__, method, patience, **flags)

        @functools.wraps(method)
        async def perform(self: "Database", *args: object, **options: object) -> Any:
            signature = _signature(method)
            if options or len(args) != len(signature.parameters):
                bound = signature.bind(*args, **options)
                bound.apply_defaults()
                args = tuple(bound.arguments.values())
            return await self.perform(row, args)

        return cast(F, perform)

    return register


def _for_nodes(count: int) -> float:
    """A second for each hundred nodes that a call names, which is far more than they take."""
    return count // 100


def _for_commits(commits: list[m.Commit]) -> float:
    changes = [each.change for each in commits]
    return sum(WHOLE_BASE if each.is_of_whole_base else _for_nodes(each.size) for each in changes)


# Whose bases this task's calls see. None stands for all that the credential may.
viewpoint: ContextVar[Viewpoint | None] = ContextVar("viewpoint", default=None)


@contextlib.contextmanager
def seen_from(whose: Viewpoint | None) -> Iterator[None]:
    before = viewpoint.set(whose)
    try:
        yield
    finally:
        viewpoint.reset(before)


class Database(abc.ABC):
    """A connection to the store. A `base` is the id of one, unless its type says `str`. The calls
    that read documents and their history also take a snapshot's, and then see nothing later."""

    @abc.abstractmethod
    async def perform(self, call: Call, args: tuple[Any, ...]) -> Any:
        """Makes a call, with a value for each of its parameters. It raises only a `KbfsError`.

        `Unavailable` starts an outage, in which only a call that `probes` is tried.
        """

    @abc.abstractmethod
    async def try_again(self) -> None:
        """Finds out whether an outage is over, if there is one."""

    async def use_token(self, token: str | Path, run: str | None = None) -> None:
        """Goes on with another token, if the store takes it, and takes it for this run."""
        raise Invalid("This connection is to Postgres itself, which takes no token.")

    # The store as a whole

    @call()
    async def schema(self) -> Schema:
        """The store's format, and the release that set it up."""

    @call()
    async def own_token(self) -> TokenInfo | None:
        """The token with which this call is made, if there is one."""

    @call()
    async def metrics(self) -> Metrics:
        """What a monitor watches."""

    @call()
    async def waiting(self) -> int:
        """How many holds, proposals and conflicts are open, up to 1,000."""

    @call(patience=60)
    async def bases(self) -> list[BaseInfo]:
        """Every base, with its size and its settings."""

    @call()
    async def base(self, name: str, client: int = FORMAT) -> Base:
        """One base as it stands now, for reading."""

    @call()
    async def base_of(self, base: int) -> Base:
        """Like `base`, by its id."""

    @call()
    async def links(self, agent: str | None = None) -> list[LinkInfo]:
        """Every link, or one agent's."""

    # Runs

    @call(patience=lambda run, agent, bases, details, machine: 60 if machine else 0)
    async def start_run(
        self,
        run: str,
        agent: str | None,
        bases: list[str] | None,
        details: m.RunStart,
        machine: str | None,
    ) -> m.Started:
        """Starts a command on `bases`, or else an agent's turn. With `machine`, it also does what
        `recover` does, which saves a request."""

    @call(probes=True)
    async def poll_links(self, run: str) -> list[m.Link]:
        """Renews the run's lease, and tells which of its links still hold."""

    @call(patience=60)
    async def finish_run(self, run: str) -> None:
        """Records the run's end. A journal that was not reconciled becomes a hold."""

    @call(patience=60)
    async def summary(self, run: str, *, finishes: bool) -> m.Summary:
        """What a run's report needs. With `finishes`, it first does what `finish_run` does."""

    @call(patience=60)
    async def recover(self, dead: list[str], machine: str | None) -> m.Recovered:
        """Ends the runs whose lease is over, and those that the caller knows to be dead."""

    @call(patience=600)
    async def runs(
        self,
        *,
        only: str | None = None,
        base: str | None = None,
        agent: str | None = None,
        last: int | None = None,
        before: str | None = None,
        live: bool = False,
    ) -> list[RunInfo]:
        """The runs, oldest first."""

    # Conversations

    @call()
    async def own_bases(self) -> list[Base]:
        """The bases that a new run of this agent or person would have."""

    @call(patience=60, server_only=True)
    async def take_turn(
        self, run: str, turn: str, purpose: m.Purpose, seconds: float, promise: m.Promise | None
    ) -> m.Turn | None:
        """Gives this call the conversation's turn, for some seconds, unless another has it."""

    @call(server_only=True)
    async def keep_turn(self, run: str, turn: str, seconds: float) -> None:
        """Lets a turn go on for these seconds from now."""

    @call(patience=lambda run, turn, keys, *_: _for_nodes(len(keys)), server_only=True)
    async def end_turn(
        self,
        run: str,
        turn: str,
        keys: list[bytes],
        parts: list[str],
        values: list[bytes | None],
        is_durable: bool,
        closes: bool,
    ) -> bool:
        """Saves these rows of memory and ends the turn, unless it was broken. It says which."""

    @call(patience=60, server_only=True)
    async def standings(self, run: str) -> list[m.Standing]:
        """How a conversation stands in each of its bases."""

    @call(patience=60, server_only=True)
    async def memories(self, run: str) -> list[m.Remembered]:
        """All that a conversation remembers."""

    @call(patience=60, owner_only=True, server_only=True)
    async def idle_conversations(self) -> list[str]:
        """Those that are due to rest. The ones that have long been silent are forgotten."""

    # Changes

    @call()
    async def stage(self, run: str, base: int, blobs: Blobs) -> None:
        """Sends content ahead of the commit that will name it."""

    @call(is_urgent=True)
    async def check_room(self, run: str, base: int, size: int) -> int | None:
        """The bytes that the quotas let a run add. It raises `OverQuota` if `size` is more."""

    @call(patience=_for_commits)
    async def commit(self, commits: list[m.Commit]) -> list[Outcome]:
        """Makes all of these changes or none. It raises `Changed` if a step finds something other
        than it expects."""

    @call()
    async def outcome(self, run: str, base: int, sequence: int) -> Outcome | None:
        """The answer to a commit whose answer was lost. If there is none, it can no longer land."""

    # The tree

    @call(is_urgent=True)
    async def revision(self, base: int) -> int | None:
        """The count of the base's commits."""

    @call(is_urgent=True)
    async def node_at(self, base: int, folder: str, name: str) -> Node | None:
        """What has this name in this folder."""

    @call(is_urgent=True)
    async def nodes_near(self, base: int, folder: str, name: str, most: int) -> list[m.Near]:
        """All of a folder if it has at most `most` nodes, or else the one with this name."""

    @call(patience=60)
    async def nodes_in(self, base: int, folder: str) -> list[Node]:
        """What is directly in a folder."""

    @call(patience=60)
    async def nodes_named(self, base: int, folders: list[str], needle: str) -> list[Node]:
        """The documents and symlinks in these folders that have the needle in their names."""

    @call(patience=WHOLE_BASE)
    async def nodes_below(self, base: int, folder: str) -> list[m.NodeAt]:
        """Everything below a folder by its path from there, each folder before what it holds."""

    @call(patience=WHOLE_BASE)
    async def folders_below(self, base: int, tops: list[str]) -> list[m.Folder]:
        """The folders below any of these."""

    @call(lambda run, base, ask: _for_nodes(len(ask["nodes"]) + len(ask["places"])), is_urgent=True)
    async def survey(self, run: str | None, base: int, query: m.SurveyQuery) -> m.Surveyed:
        """Some nodes, those at some places, and all above them, from one snapshot."""

    @call(patience=lambda base, after, upto, folders, limit: 0 if limit else 60)
    async def nodes_changed(
        self, base: int, after: int, upto: int, folders: list[str] | None, limit: int | None
    ) -> list[Node]:
        """The nodes that changed between two revisions, in these folders or anywhere."""

    @call(patience=WHOLE_BASE)
    async def nodes_since(
        self, base: int, after: int | None, mark: str | None, also: list[str]
    ) -> list[m.FeedRow]:
        """The nodes changed after a revision, and those in `also`; or all, if the feed cannot
        tell."""

    # Content

    @call()
    async def pieces(self, base: int, content: str) -> list[Content]:
        """The chunks of a content, in order."""

    @call(patience=60)
    async def lists(self, base: int, hashes: list[str]) -> list[m.BlobList]:
        """The parts of those of these contents that are lists, and of the lists among the parts."""

    @call()
    async def sizes(self, base: int, hashes: list[str]) -> list[Content]:
        """Those of these contents that the base has."""

    @call()
    async def chunks(self, base: int, hashes: bytes) -> list[bytes]:
        """The bytes of the chunks with these hashes, of 32 bytes each, in any order. It stops after
        16 MiB."""

    # Conflicts, holds and proposals

    @call(patience=60)
    async def conflicts(
        self,
        *,
        only: int | None = None,
        base: str | None = None,
        run: str | None = None,
        closed_too: bool = False,
        before: int | None = None,
        last: int | None = None,
        agent: str | None = None,
        pattern: str | None = None,
        node: str | None = None,
    ) -> list[Conflict]:
        """The conflicts, oldest first. `pattern` is for BASE/PATH. It and `agent` have no index."""

    @call()
    async def holds(
        self,
        *,
        only: int | None = None,
        base: str | None = None,
        run: str | None = None,
        closed_too: bool = False,
        before: int | None = None,
        last: int | None = None,
    ) -> list[Hold]:
        """The holds, oldest first."""

    @call()
    async def proposals(
        self,
        *,
        only: int | None = None,
        base: str | None = None,
        run: str | None = None,
        closed_too: bool = False,
        before: int | None = None,
        last: int | None = None,
    ) -> list[Proposal]:
        """The proposals, oldest first."""

    @call(patience=60)
    async def run_log(self, run: str, *, closed_too: bool) -> m.RunLog:
        """A run's conflicts; the open holds on its bases, whichever run left them; and its agent's
        recent proposals there."""

    @call(patience=WHOLE_BASE)
    async def journal(self, base: int, run: str) -> list[JournalEntry]:
        """A run's journal. After the run's end, that is its hold."""

    @call(patience=WHOLE_BASE)
    async def proposed(
        self, base: int, proposal: int | None = None, run: str | None = None
    ) -> list[m.ProposedIn]:
        """A proposal's changes and the new folders of those that it builds on, or else all the
        proposed changes of the base. The proposal 0 is what `run` has yet to seal."""

    @call()
    async def drafts(self, run: str, base: int) -> list[int]:
        """The waiting proposals that a run would go on from now, the oldest first."""

    # History

    @call()
    async def versions(self, base: int, node: str) -> list[StoredVersion]:
        """A document's versions, oldest first."""

    @call(patience=60)
    async def authorship(self, base: int, node: str) -> list[Authored]:
        """A document's versions, oldest first, with who answers for each."""

    @call()
    async def recent_versions(self, base: int, node: str, most: int) -> list[m.RecentVersion]:
        """A document's last versions, newest first."""

    @call()
    async def content_at(self, base: int, node: str, revision: int) -> Content | None:
        """What a document held at a revision."""

    @call()
    async def is_redacted_since(self, base: int, node: str, revision: int) -> bool:
        """Whether a redaction has changed a document's text after a revision."""

    @call(patience=WHOLE_BASE)
    async def ever_had(self, base: int, pairs: list[m.NamedContent]) -> list[m.NamedContent]:
        """Those of the pairs that the history has. It reads all the history."""

    @call(patience=WHOLE_BASE)
    async def history(
        self,
        base: int,
        since: int | None,
        run: str | None,
        node: str | None,
        after_revision: int | None,
        after_node: str | None,
        limit: int,
    ) -> list[m.StoredRow]:
        """The rows of a run, those of a node, or a page of all. It fails if any after the
        revision `since` may have been pruned."""

    @call(patience=WHOLE_BASE)
    async def history_by_node(
        self, base: int, run: str, after_revision: int, after_node: str, limit: int
    ) -> list[m.StoredRow]:
        """All that a run did to each of the next nodes, in the order of their first changes."""

    @call(patience=WHOLE_BASE)
    async def paths(self, base: int, folders: list[tuple[str | None, int]]) -> list[str]:
        """For each folder and revision, what the paths in that folder then started with."""

    @call(patience=WHOLE_BASE)
    async def nodes_at(self, base: int, revision: int) -> list[m.PastNode]:
        """The base as it stood at a revision."""

    @call(patience=WHOLE_BASE)
    async def trash_around(self, base: int, names: list[str]) -> list[TrashNode]:
        """What is in the trash at and below a path, with the folders around it, by path and age."""

    @call()
    async def undos_of(self, run: str) -> list[str]:
        """The runs that took this one back."""

    @call(patience=60)
    async def undos(self, base: int, run: str) -> list[StoredUndo]:
        """What each undo of a run tried and left, and so for the undos of those, oldest first."""

    # Snapshots

    @call(patience=WHOLE_BASE)
    async def moment(self, base: int, when: When) -> Moment:
        """Finds a moment at which the base is still known whole."""

    @call()
    async def snapshots(self, base: int) -> list[Snapshot]:
        """The snapshots that have a name, by revision."""

    @call(patience=600, owner_only=True, is_once=True)
    async def create_snapshot(self, base: int, name: str, when: When, author: str) -> bool:
        """Names a moment, and says whether the name was free."""

    @call(owner_only=True, is_once=True)
    async def delete_snapshot(self, base: int, name: str, author: str) -> None:
        """Deletes a snapshot, unless it is in use."""

    # Events

    @call()
    async def events(
        self, after: int | None, limit: int, base: str | None, types: list[str] | None
    ) -> m.Stretch:
        """The next events that the caller may see. With a limit of 0, it skips to the newest."""

    # Sync

    @call(patience=WHOLE_BASE)
    async def tracked(self, base: int) -> list[Tracked]:
        """What the last sync found in its folder."""

    @call()
    async def synced_export(self, base: int) -> int:
        """The revision of the newest export to git that a sync has found in its folder, or 0."""

    @call(patience=WHOLE_BASE)
    async def trash_named(self, base: int, names: dict[str, None]) -> list[Trashed]:
        """The nodes in the trash that have one of these keys as their name."""

    @call()
    async def refused_in_sync(self, base: int) -> list[m.RefusedNode]:
        """The nodes for whose text or deletion a sync has a conflict open."""

    # Listings for people. Each gives up to `limit` rows, and costs the same in a base of any size.

    @call()
    async def entry_of(self, base: int, node: str) -> Entry | None:
        """A live node, with its path."""

    @call()
    async def entries_in(
        self, base: int, folder: str, folders: bool, after: str, limit: int
    ) -> list[Entry]:
        """The folders in a folder, or else its documents, by name. Their paths are only names."""

    @call(patience=60)
    async def entries_named(
        self, base: int, start: str, pattern: str, skip: int, limit: int
    ) -> list[Entry]:
        """The entries whose names begin with `start`, which has an index, and match the pattern."""

    @call(patience=60)
    async def entries_by_path(
        self, base: int, start: str, pattern: str, folder: str, path: str, skip: int, limit: int
    ) -> list[Entry]:
        """Like `entries_named`, with two more patterns: for the folder's name, and for the path."""

    @call()
    async def stops(self, base: int, paths: list[list[str]]) -> list[m.Stop]:
        """What has each path, or else the first symlink on the way to it."""

    @call()
    async def namesakes(self, base: int, endings: list[dict[str, list[str]]]) -> list[m.Namesake]:
        """For each ending, some entries with one of its "names", in one of its "folders"."""

    @call()
    async def traces(
        self, base: int, paths: list[list[str]], revision: int | None
    ) -> list[m.Namesake]:
        """What had each path at a revision or now, or else last had it before."""

    @call()
    async def once_named(self, base: int, spellings: list[list[str]]) -> list[m.Renamed]:
        """For each name, the last few entries that were renamed from it, the latest last."""

    @call()
    async def before_moves(self, base: int, node: str, limit: int) -> list[m.BeforeMove]:
        """A document before its last few moves, and those of its folders, the latest first."""

    @call()
    async def count_below(self, base: int, folder: str, limit: int) -> int:
        """How many documents are below a folder."""

    @call()
    async def browse_trash(
        self, base: int, after_revision: int, after_node: str, limit: int
    ) -> list[m.TrashRow]:
        """The deleted documents, the last deleted first."""

    @call()
    async def browse_journal(
        self, base: int, run: str, after_node: str, limit: int
    ) -> list[JournalEntry]:
        """A run's journal, by node."""

    @call()
    async def glimpses(self, runs: list[str], base: str | None) -> list[m.Glimpse]:
        """A little of what each of these runs has changed, in this base or in any."""

    # Search

    @call(patience=600)
    async def sifted(self, base: int, query: m.SieveQuery) -> list[m.Scanned]:
        """The documents that pass a sieve, in order, found by reading a few megabytes of them."""

    @call(patience=600)
    async def sifted_by_index(self, base: int, query: m.SieveQuery) -> list[m.Indexed]:
        """Like `sifted`, through the index. It may give documents of other folders too."""

    @call(patience=WHOLE_BASE)
    async def ranked(self, base: int, query: m.RankQuery, data: bytes) -> m.Ranking:
        """Scores the documents by BM25. `data` has the run's texts that are not stored."""

    @call(patience=60)
    async def unindexed(self, base: int) -> int:
        """How many documents a search must scan."""

    @call(patience=lambda run, base, hurries: 60 if hurries else WHOLE_BASE)
    async def keep_index(self, run: str, base: int, hurries: bool) -> bool:
        """Takes one step of work on the index if one is due, and says whether it did."""

    @call(patience=60)
    async def texts(self, base: int, hashes: list[str], *, waiting_too: bool) -> list[m.StoredText]:
        """The extracted texts of these contents, and the causes for which some have none."""

    @call(patience=600)
    async def unread(self, base: int) -> list[m.Textless]:
        """The documents that could not be read, or have not been read yet."""

    # The owner's: bases, links and people. An `author` is for the change's event.

    @call(owner_only=True)
    async def create_base(self, name: str, root: str, mtime: int, author: str) -> bool:
        """Makes an empty base with this root folder, and says whether the name was free."""

    @call(owner_only=True, is_once=True)
    async def configure_base(self, base: int, settings: m.BaseSettings, author: str) -> None:
        """Changes the settings that are given."""

    @call(patience=WHOLE_BASE, owner_only=True, is_once=True)
    async def delete_base(self, base: int, author: str) -> None:
        """Erases a base and its history."""

    @call(patience=60, owner_only=True, is_once=True)
    async def link(self, agent: str, base: int, terms: m.LinkTerms, author: str) -> None:
        """Makes a link, and the agent if it is new; or changes the terms that are given."""

    @call(owner_only=True, is_once=True)
    async def unlink(self, agent: str, base: int, author: str) -> bool:
        """Removes a link, and says whether there was one."""

    @call(owner_only=True)
    async def unlinked(self, base: int) -> list[str]:
        """The agents whose links were removed, and that the caller could link again."""

    @call(patience=60, owner_only=True)
    async def settings_log(self, base: int, limit: int) -> list[SettingsChange]:
        """The last changes to the base's settings and links, the newest first."""

    @call(owner_only=True, is_once=True)
    async def credential(self, agent: str, author: str, *, rotate: bool) -> str:
        """The agent's database URL. It is made if the agent has none, or if `rotate`."""

    @call(owner_only=True, is_once=True)
    async def revoke_credential(self, agent: str, author: str) -> bool:
        """Withdraws the agent's URL, from open connections too, and says whether it had one."""

    @call(owner_only=True)
    async def members(self, user: str | None, base: str | None) -> list[Member]:
        """The members, by base and then by name."""

    @call(owner_only=True, is_once=True)
    async def add_member(self, base: int, user: str, role: Role, author: str) -> None:
        """Gives a person a role, in place of any that they had."""

    @call(owner_only=True, is_once=True)
    async def remove_member(self, base: int, user: str, author: str) -> bool:
        """Takes a person's role away, and says whether they had one."""

    # The owner's: tokens

    @call(owner_only=True)
    async def create_token(self, id: str, digest: bytes, grant: m.Grant, author: str) -> None:
        """Records a token by its hash."""

    @call(owner_only=True)
    async def tokens(self, only: str | None, *, ended_too: bool) -> list[TokenInfo]:
        """The tokens, oldest first."""

    @call(patience=60, owner_only=True)
    async def revoke_token(self, id: str, author: str) -> None:
        """Ends a token, and interrupts the runs that use it."""

    # The owner's: webhooks

    @call(owner_only=True, is_once=True)
    async def add_webhook(self, id: str, webhook: m.WebhookStart, author: str) -> None:
        """Records a webhook."""

    @call(patience=60, owner_only=True)
    async def webhooks(self) -> list[WebhookInfo]:
        """The webhooks, oldest first, without their secrets."""

    @call(owner_only=True, is_once=True)
    async def remove_webhook(self, id: str, author: str) -> bool:
        """Removes a webhook, and says whether there was one."""

    @call(owner_only=True)
    async def claim_webhooks(self, claim: str, seconds: float) -> list[m.Claimed]:
        """Keeps other senders from the webhooks that have work, for a time. No token may."""

    @call(owner_only=True)
    async def record_progress(self, id: str, claim: str, progress: m.Progress) -> bool:
        """Moves a webhook's cursor if the claim still holds, and says whether. No token may."""

    # The owner's: the index

    @call(patience=WHOLE_BASE, owner_only=True, is_once=True)
    async def start_index(self, base: int) -> None:
        """Gives the base an index if it has none, with all its documents waiting."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def build_index(self, base: int) -> bool:
        """Takes one step of work on the index, and says whether there was any."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def index_from_end(self, base: int, is_last: bool) -> int | None:
        """Indexes some documents from one end of a long queue, while another call may work at the
        other. Says how many, or gives None if the queue is short."""

    @call(owner_only=True)
    async def count_segments(self, base: int) -> int:
        """How many segments the index has."""

    @call(patience=WHOLE_BASE, owner_only=True, is_once=True)
    async def drop_index(self, base: int) -> None:
        """Removes the index. The base gets no other until `start_index`."""

    # The owner's: upkeep. Here the base 0 stands for the store as a whole.

    @call(owner_only=True)
    async def claim_upkeep(self, job: str, claim: str, terms: m.UpkeepClaim) -> int | None:
        """Keeps others from a job in one of some bases, and says which, if any. No token may."""

    @call(owner_only=True)
    async def renew_upkeep(self, base: int, claim: str, seconds: float) -> bool:
        """Extends a claim if it still holds, and says whether. No token may."""

    @call(owner_only=True)
    async def end_upkeep(self, base: int, claim: str, end: m.UpkeepEnd) -> None:
        """Frees a claim, and records how its turn has ended. No token may."""

    @call(owner_only=True)
    async def is_served(self) -> bool:
        """Whether a server has done upkeep in the last minute."""

    @call(owner_only=True)
    async def is_due_for_recovery(self) -> bool:
        """Whether a run's lease is over."""

    @call(owner_only=True)
    async def due_for_index(self) -> list[int]:
        """The bases that need an index, or work on theirs."""

    @call(owner_only=True)
    async def due_for_gc(self, seconds: int) -> list[int]:
        """The bases whose last gc is long ago, and 0 if some events are older than this."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def start_index_if_needed(self, base: int) -> bool:
        """Like `start_index`, for a base that is large and has not had its index dropped."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def index_step(self, base: int, hurries: bool) -> bool:
        """Reads some of the documents that wait, and says whether there was any work."""

    @call(patience=60, owner_only=True, is_once=True)
    async def start_gc(self, base: int) -> None:
        """Records that the owner has asked for gc, which puts a new retention in force."""

    @call(patience=600, owner_only=True)
    async def lags(self, base: str | None) -> list[Lag]:
        """What upkeep is behind with or blocked by, in one base or anywhere."""

    # The owner's: extracted texts

    @call(patience=WHOLE_BASE, owner_only=True)
    async def due_for_extraction(self) -> list[int]:
        """The bases that have a content waiting to be read."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def texts_due(self, base: int, limit: int) -> list[m.DueText]:
        """The contents that wait to be read, the smallest first."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def keep_text(
        self, base: int, node: str, content: str, result: m.TextResult, data: bytes
    ) -> None:
        """Stores what came of reading a document's content, unless something has already."""

    @call(patience=60, owner_only=True)
    async def forget_causes(self, base: int) -> None:
        """Makes the contents that could not be read wait again."""

    # The owner's: gc, purge and check

    @call(patience=WHOLE_BASE, owner_only=True)
    async def prunable(self, base: int, seconds: int) -> Prunable:
        """What gc would erase under this retention."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def advance_horizon(self, base: int) -> int:
        """Moves the oldest known revision as far as the retention and the live runs allow."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def old_trash(self, base: int, horizon: int) -> list[str]:
        """The nodes that were deleted at or before the horizon."""

    @call(patience=60, owner_only=True)
    async def prune_trash(self, base: int, horizon: int, nodes: list[str]) -> m.PrunedTrash:
        """Erases those of these nodes that nothing needs."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def prune_history(self, base: int, horizon: int) -> int:
        """Erases the versions before the horizon, and says how many."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def prune_logs(self, base: int) -> int:
        """Erases the old runs and the logs that are closed, and says how many conflicts."""

    @call(patience=60, owner_only=True)
    async def prune_events(self, seconds: int) -> int:
        """Erases some events that are older than this, and that no webhook lacks. It says how
        many."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def unneeded(self, base: int) -> list[m.Unneeded]:
        """The content that nothing needs, each list before its parts."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def sweep(self, base: int, revision: int, hashes: list[str]) -> int:
        """Frees this content, unless it is needed after the revision, and says how many bytes."""

    @call(patience=WHOLE_BASE, owner_only=True, is_once=True)
    async def purge(self, base: int, run: str, names: list[str]) -> Purged:
        """Erases the documents that have or had a path, with their history and conflicts."""

    @call(patience=WHOLE_BASE, owner_only=True)
    async def inventory(self, base: int) -> list[m.StoredValue]:
        """Every name, text and content that the base has anywhere."""

    @call(patience=WHOLE_BASE, owner_only=True, is_once=True)
    async def redact(self, base: int, run: str, plan: m.Redaction) -> None:
        """Puts new values in the place of old ones everywhere, and erases the old."""

    @call(patience=WHOLE_BASE, owner_only=True, is_once=True)
    async def split(self, base: int, run: str, names: list[str], name: str) -> Split:
        """Moves a folder, with its history, to a new base of this name."""

    @call(patience=24 * WHOLE_BASE, owner_only=True)
    async def check(self) -> list[Problem]:
        """Verifies what the commit is meant to keep true, in one snapshot."""
