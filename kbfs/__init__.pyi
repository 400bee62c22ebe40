# The public names. Each is loaded from its module when it is first used.
from .admin.pruning import Pruned as Pruned
from .api.connecting import connect as connect, connect_async as connect_async
from .api.loaded import AsyncStore as AsyncStore, Store as Store
from .api.mounting import AsyncRun as AsyncRun, Mount as Mount, Run as Run, mount as mount
from .api.session import Stream as Stream
from .api.tool_runs import AsyncToolRun as AsyncToolRun, ToolRun as ToolRun
from .api.tooling import Tools as Tools, tools as tools
from .conflicts.holds import Confirmed as Confirmed
from .conflicts.operations import ConflictDiffs as ConflictDiffs
from .conflicts.resolving import Resolved as Resolved
from .frontends.tools.definitions import ToolDefinition as ToolDefinition, ToolResult as ToolResult
from .history.blame import BlamedLine as BlamedLine
from .history.feed import Event as Event
from .history.operations import Change as Change, RunDetails as RunDetails, Version as Version
from .history.restore import Restored as Restored
from .history.undo import NotReverted as NotReverted, Reverted as Reverted, Undone as Undone
from .history.undo_record import UndoState as UndoState
from .model.access import Member as Member
from .model.catalog import (
    BaseInfo as BaseInfo,
    LinkInfo as LinkInfo,
    Metrics as Metrics,
    Problem as Problem,
    Prunable as Prunable,
    Purged as Purged,
    Unpinned as Unpinned,
)
from .model.errors import (
    Blocked as Blocked,
    Changed as Changed,
    Clash as Clash,
    Denied as Denied,
    Errno as Errno,
    Held as Held,
    Invalid as Invalid,
    KbfsError as KbfsError,
    OverQuota as OverQuota,
    Refused as Refused,
    Remedy as Remedy,
    TooLarge as TooLarge,
    Unavailable as Unavailable,
    Unknown as Unknown,
)
from .model.events import (
    NewWebhook as NewWebhook,
    SettingsChange as SettingsChange,
    StoreEvent as StoreEvent,
    WebhookInfo as WebhookInfo,
)
from .model.items import Item as Item
from .model.moments import Snapshot as Snapshot
from .model.pages import (
    Entry as Entry,
    Line as Line,
    Match as Match,
    Page as Page,
    RunSummary as RunSummary,
    Trashed as Trashed,
)
from .model.records import (
    Conflict as Conflict,
    Document as Document,
    Hold as Hold,
    Pending as Pending,
    Proposal as Proposal,
    RunInfo as RunInfo,
    Status as Status,
)
from .model.redaction import Finding as Finding, Redacted as Redacted, Split as Split
from .model.reports import Checkpoint as Checkpoint, Report as Report
from .model.tallies import Tally as Tally
from .model.texts import Part as Part, Text as Text, UnreadDocument as UnreadDocument
from .model.tokens import NewToken as NewToken, TokenInfo as TokenInfo
from .model.upkeep import Kept as Kept, Lag as Lag
from .review.deciding import Approved as Approved
from .review.showing import ProposalDetails as ProposalDetails, ProposedChange as ProposedChange
from .search.matching import Grepped as Grepped
from .search.passages import Hit as Hit
from .sync.commits import Synced as Synced, SyncedChange as SyncedChange
from .sync.exporting import Exported as Exported
from .sync.importing import Imported as Imported
from .sync.to_git.operation import Committed as Committed

__version__: str
from .settling import Choice as Choice, Settled as Settled
