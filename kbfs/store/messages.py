"""The arguments and answers of the store's calls, where no record of the model fits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple, NotRequired, TypedDict

from kbfs.model import wording
from kbfs.model.access import Rules, Scopes
from kbfs.model.change import Changeset
from kbfs.model.events import StoreEvent
from kbfs.model.moments import When
from kbfs.model.nodes import Base, Content, Kind, Node, Place
from kbfs.model.pages import Entry, Trashed
from kbfs.model.proposals import Proposed
from kbfs.model.records import Conflict, Hold, Proposal
from kbfs.model.reports import Report
from kbfs.model.tallies import Tally
from kbfs.model.texts import Cause, Container, Part
from kbfs.planners.basis import Departure
from kbfs.planners.safety import Safety

# Runs

Mode = Literal["mount", "copy", "tools", "command"]


class RunStart(TypedDict):
    """What the store records of a new run."""

    client: int  # the store format that this kbfs was made for
    mode: Mode
    author: str | None
    label: str | None
    lease: float  # in seconds
    process: str | None
    rests_after: NotRequired[float]  # for a conversation: the seconds for which it may be idle


class Started(NamedTuple):
    """The bases of a new run."""

    bases: list[Base]
    running: dict[str, str]  # as in `Recovered`


class Recovered(NamedTuple):
    """The dead runs that a recovery has ended."""

    ended: list[str]
    running: dict[str, str]  # the process of each run on the caller's machine that goes on


class Link(NamedTuple):
    """A base as a run may use it now."""

    base: int
    revision: int
    read_only: bool
    max_size: int
    rules: Rules | None
    scopes: Scopes | None
    room: int | None = None  # the bytes that the quotas still let the run add


class RunLog(NamedTuple):
    """The conflicts, holds and proposals that concern one run."""

    conflicts: list[Conflict]
    holds: list[Hold]
    proposals: list[Proposal]


class Summary(NamedTuple):
    """What the store has recorded of a run."""

    report: Report
    conflicts: list[Conflict]  # the closed ones too
    holds: list[Hold]
    proposals: list[Proposal]  # the open ones

    def as_report(self) -> Report:
        """The run's report, but for what only its own process knows."""
        still_open = [conflict for conflict in self.conflicts if conflict.is_open]
        return replace(
            self.report,
            refused=len(self.conflicts),
            conflicts=len(still_open),
            holds=len(self.holds),
            held=sum(hold.deletions for hold in self.holds),
            proposals=[each.id for each in self.proposals],
            notices=[
                *(f"Conflict {c.id}: {wording.what_happened(c)}" for c in still_open),
                *map(wording.hold_notice, self.holds),
                *map(wording.proposal_notice, self.proposals),
            ],
        )


class Commit(NamedTuple):
    """A change to one base. The first three fields are its id, under which it lands only once."""

    run: str
    base: int
    sequence: int
    after: int  # the sequence of the last change whose answer the run has seen
    change: Changeset


# Conversations

Purpose = Literal["read", "change", "rest", "finish"]


class Promise(TypedDict):
    """A row of memory, in hex, which the store keeps if its turn breaks after a write."""

    key: str
    part: str
    value: str


class Turn(NamedTuple):
    """A conversation's turn, as it is given to a call."""

    saved_by: str | None  # whoever had that turn has the run in memory as it stands
    is_broken: bool  # the last turn did not end, so the store may be ahead of what is remembered
    is_running: bool  # or else it rests, and can only be read
    links: list[Link]


class Standing(NamedTuple):
    """How a conversation stands in one base."""

    base: Base  # with the revision at which the run began
    sequence: int  # of its last commit
    has_journal: bool
    proposal: int | None  # its last
    unsealed: list[str]  # the nodes that it has changed since


class Remembered(NamedTuple):
    """A row of a conversation's memory."""

    part: str
    value: bytes


# The tree


class Near(NamedTuple):
    """A node that a lookup has found, or None if it has found nothing."""

    is_all: bool  # the answer is the whole folder
    node: Node | None


class NodeAt(NamedTuple):
    """A node, with its path."""

    path: str
    node: Node


class Folder(NamedTuple):
    """A folder, with its place."""

    id: str
    parent: str
    name: str


class FeedRow(NamedTuple):
    """A changed node. The first row has none, and says how the base stands."""

    revision: int
    mark: str | None
    is_everything: bool
    node: Node | None


class Also(TypedDict, total=False):
    """What a survey may ask beside nodes and places."""

    vacated: Place  # who left this name during the run
    folders: list[str]  # how much each holds
    moving: list[str]  # the folders below each
    deleting: list[str]  # what listing safety needs to know to delete these
    in_sight: bool  # one of those is not hidden


class SurveyQuery(Also):
    """All that a survey asks."""

    nodes: list[str]
    places: list[Place]


class Surveyed(NamedTuple):
    """The store's part of a `Survey`."""

    nodes: dict[str, Node]
    children: dict[str, int]
    departures: list[Departure]
    safety: Safety = Safety()
    is_calm: bool = False


# History


class NamedContent(NamedTuple):
    """The hash of a content that a document had under this name."""

    name: str
    content: str


class RecentVersion(NamedTuple):
    """One version of a document, and the revision that wrote it."""

    version: int
    size: int
    content: str
    revision: int


class State(NamedTuple):
    """What the history keeps of a node. These are the fields of `Node` that follow its id."""

    parent: str | None
    name: str
    kind: Kind
    version: int
    size: int
    hash: str | None
    mode: int
    mtime: int


class StoredRow(NamedTuple):
    """A row of the history, with the state of its node before it."""

    revision: int
    at: datetime
    run: str
    author: str
    action: Literal["create", "change", "delete", "restore", "erase"]
    wrote: bool
    node: str
    after: State
    before: State | None
    was_live: bool | None
    was_by: str | None  # the run of the row before


class BlobList(NamedTuple):
    """A content that is made of others, with their hashes in order."""

    hash: str
    parts: list[str]


class PastNode(NamedTuple):
    """A node as it was at some revision, and who had last changed it."""

    at: datetime
    run: str
    author: str
    id: str
    state: State


class ProposedIn(NamedTuple):
    """A proposed change, and its proposal's id. That is 0 while its run is still making it."""

    proposal: int
    change: Proposed
    left_out: bool  # of an approval
    clashed: bool  # it was left out, and became a conflict


class RefusedNode(NamedTuple):
    """A node, and the conflict that is open about it."""

    conflict: int
    node: str


# Events and webhooks


class Stretch(NamedTuple):
    """What one look at the events has found. There may be more even if it found none."""

    events: list[StoreEvent]
    number: int  # to go on from
    is_end: bool


class WebhookStart(TypedDict):
    """What the store records of a new webhook."""

    url: str
    secret: str
    base: str | None
    types: list[str] | None
    sent: int  # it gets the events after this number


class Claimed(NamedTuple):
    """A webhook, for the sender that has claimed it."""

    id: str
    url: str
    secret: str
    base: str | None
    types: list[str] | None
    sent: int
    failures: int


class Progress(TypedDict):
    """How far a sender has come with a webhook."""

    sent: int
    delivered: bool  # the receiver has just taken an event
    error: str | None  # or has failed to, for this reason
    goes_on: bool  # the sender keeps its claim
    seconds: float  # until another may claim it


# Listings for people


class Stop(NamedTuple):
    """Where the walk along one of several paths has ended."""

    rank: int  # of the path, from 1
    depth: int  # how many of its names were walked
    content: str | None
    entry: Entry


class Namesake(NamedTuple):
    """An entry that fits one of several paths, or endings of a path."""

    rank: int  # of that, from 1
    entry: Entry


class Renamed(NamedTuple):
    """An entry that once had one of several names."""

    rank: int  # of the name, from 1
    path: str  # that ended in it
    entry: Entry


class BeforeMove(NamedTuple):
    """A document as it was just before a move."""

    revision: int
    folder: str  # with a slash at its end, unless it is the root
    content: str
    size: int


class TrashRow(NamedTuple):
    """A deleted document, and the revision that deleted it."""

    revision: int
    trashed: Trashed


class Glimpse(NamedTuple):
    """How many documents a run has changed, up to 100, and where one of them is now."""

    changed: int
    path: str | None
    base: str | None


# Search


class SieveQuery(TypedDict):
    """Which documents a grep wants."""

    folders: list[str]  # if there are none, the whole base
    needles: list[str]  # in hexadecimal; a document passes if it has one of them
    ignore_case: bool
    names_all: bool  # those that do not pass are named too, with no hash
    first: NotRequired[str]  # the name at which a scan starts in the first folder
    budget: NotRequired[int]  # the bytes after which a scan stops
    shape: NotRequired[str]  # of a word that the index may look for, as in `search/shapes.py`
    decides: NotRequired[bool]  # a scan may give the needle as the data of a document that has it
    most: NotRequired[int]  # the documents that are worth reading through the index


class Candidate(NamedTuple):
    """A document that a grep must read."""

    id: str
    parent: str
    name: str
    hash: str | None
    size: int


class Scanned(NamedTuple):
    """A candidate that a scan has found, or with `is_next` the document at which it has stopped."""

    id: str
    parent: str
    name: str
    hash: str | None
    size: int
    data: bytes | None  # if it is one chunk, and has no extracted text; with no hash, the needle
    is_next: bool


class Indexed(NamedTuple):
    """What the index says of a sieve: a candidate, or that it cannot tell."""

    must_scan: bool
    candidate: Candidate | None


class StoredText(NamedTuple):
    """What has come of reading a content. With neither a text nor a cause, it is waiting."""

    content: str
    text: Content | None
    is_markup: bool
    parts: list[Part]
    cause: Cause | None
    container: Container | None


class Textless(NamedTuple):
    """A live document that should have a text, and has none."""

    id: str
    parent: str
    name: str
    cause: Cause | None


class DueText(NamedTuple):
    """A content that waits to be read, and a document that has it."""

    node: str
    hash: str
    size: int
    container: Container


class TextResult(TypedDict):
    """What came of reading a content, besides the text itself."""

    parts: list[Part]
    is_markup: bool
    cause: Cause | None


class ExactPart(TypedDict):
    """A phrase, or a term such as `C++`, in a query."""

    text: str
    words: str
    is_required: bool


class OwnDocument(TypedDict):
    """A run's own text: stored content, or a span of the bytes that travel with the query."""

    parent: str
    name: str
    size: int
    hash: NotRequired[str]
    start: NotRequired[int]


class RankQuery(TypedDict):
    """A ranked search, in the base as a run sees it."""

    query: str
    exact: list[ExactPart]
    limit: int
    folders: list[str]  # if there are none, the whole base
    hidden: list[str]  # the documents that the run does not show, by id
    places: list[Place]  # and by place
    own: list[OwnDocument]
    among: NotRequired[Mapping[str, int | Sequence[int]]]  # a `Tally`, in place of the base's own


class Scored(NamedTuple):
    """A document, and its score for the words of a query."""

    parent: str
    name: str
    hash: str | None  # None for a text of the run's that is not stored
    size: int
    score: float
    is_portuguese: bool
    bonuses: dict[str, float]  # by its index, what each exact part would add if it is there


class FoundWord(NamedTuple):
    """A word of the base that stands for one part of a query."""

    word: str
    is_portuguese: bool
    part: int


class Ranking(NamedTuple):
    """The best documents for a query, with what it takes to choose their passages."""

    documents: list[Scored]
    words: list[FoundWord]
    weights: list[float]  # of each part of the query
    tally: Tally = Tally(0, 0, [])


# The owner's


class BaseSettings(TypedDict, total=False):
    """The settings of a base that are to change."""

    max_size: int
    quota: int | None
    run_quota: int | None
    max_delete: int | None
    max_delete_is_percent: bool
    retention: int | None  # in seconds
    block_secrets: bool
    deny: list[str]  # terms to add
    allow: list[str]  # terms to take away


class LinkTerms(TypedDict, total=False):
    """The terms of a link that are to change."""

    read_only: bool
    may_empty: bool
    review: bool
    continues: bool
    scopes: list[str] | None  # the ids of folders, or None for the whole base
    alias: str
    at: When | None  # None unpins it
    as_before: bool  # it starts from the terms that it had when it was removed


class Grant(TypedDict):
    """What a new token may do, and for how long."""

    agent: str | None
    user: str | None
    bases: list[int] | None
    read_only: bool
    seconds: int | None


class StoredValue(NamedTuple):
    """A value in a column of the inventory, which `sql/functions/26_inventory.sql` explains."""

    kind: str
    note: str
    subject: str | None
    value: str | None  # None if the caller may not read it
    size: int | None  # of a content

    @property
    def content(self) -> Content | None:
        return None if self.value is None or self.size is None else Content(self.value, self.size)


class NewContent(TypedDict):
    """What is to stand for a content."""

    old: str
    goes_on: bool  # its chunks follow the new content before it
    chunks: list[str]


class Redaction(TypedDict):
    """What one transaction of a redaction changes."""

    contents: list[NewContent]
    values: dict[str, str]  # each new name, path and text, by a hash of its kind and the old one
    withheld: list[str]  # the contents that stay, and whose extracted texts must go
    unstaged: list[str]
    conversations: list[str]  # to end
    reindexes: bool


class PrunedTrash(NamedTuple):
    """How much one step of gc has taken from the trash."""

    nodes: int
    documents: int


class Unneeded(NamedTuple):
    """Content that nothing needed at this revision."""

    revision: int
    hash: str


class UpkeepClaim(TypedDict):
    """What a keeper asks for."""

    bases: list[int]  # that are due
    seconds: float  # until the claim runs out
    is_server: bool
    insists: bool  # it does not wait for the pause after the last turn


class UpkeepEnd(TypedDict):
    """How a turn of upkeep has ended."""

    is_done: bool
    error: str | None
    seconds: float  # until the next turn; after an error, the store may make that longer
