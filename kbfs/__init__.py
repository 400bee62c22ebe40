"""Knowledge bases in Postgres, as ordinary folders that never lose an edit.

`mount` gives an agent its bases for one run as folders, and `tools` as tool calls. `connect` and
`connect_async` open the store. What this module exports is public, as is `kbfs.adapters`; the
other subpackages are internal.
"""

import importlib
from typing import TYPE_CHECKING

from kbfs.model.schema import RELEASE

__version__ = RELEASE
__all__ = [
    "Approved",
    "AsyncRun",
    "AsyncStore",
    "AsyncToolRun",
    "BaseInfo",
    "Blocked",
    "Change",
    "Changed",
    "Checkpoint",
    "Clash",
    "Confirmed",
    "Conflict",
    "ConflictDiffs",
    "Denied",
    "Document",
    "Entry",
    "Errno",
    "Event",
    "Exported",
    "Finding",
    "Grepped",
    "Held",
    "Hit",
    "Hold",
    "Imported",
    "Invalid",
    "Item",
    "KbfsError",
    "Line",
    "LinkInfo",
    "Match",
    "Member",
    "Metrics",
    "Mount",
    "NotReverted",
    "Page",
    "Pending",
    "Problem",
    "Proposal",
    "ProposalDetails",
    "ProposedChange",
    "Prunable",
    "Pruned",
    "Purged",
    "Refused",
    "Remedy",
    "Report",
    "Resolved",
    "Restored",
    "Reverted",
    "Run",
    "RunDetails",
    "RunInfo",
    "RunSummary",
    "Status",
    "Store",
    "Stream",
    "Synced",
    "SyncedChange",
    "Tally",
    "TooLarge",
    "ToolDefinition",
    "ToolResult",
    "ToolRun",
    "Tools",
    "Trashed",
    "Unavailable",
    "Undone",
    "Unknown",
    "Version",
    "connect",
    "connect_async",
    "mount",
    "tools",
]

# Loaded on first use: every command and daemon imports this module, and most need little of it.
_HOMES = {
    "api.connecting": "connect connect_async",
    "matching": "Grepped",
    "api.mounting": "AsyncRun Mount Run mount",
    "api.records": "Change ConflictDiffs Document Event Item Pending RunDetails Status Version",
    "api.session": "Stream",
    "api.store": "AsyncStore Store",
    "api.tool_runs": "AsyncToolRun ToolRun",
    "api.tooling": "Tools tools",
    "toolset.definitions": "ToolDefinition ToolResult",
    "core.errors": "Blocked Changed Clash Denied Errno Held Invalid KbfsError Refused TooLarge "
    "Unavailable Unknown",
    "core.members": "Member",
    "core.pages": "Entry Line Match Page RunSummary Trashed",
    "core.passages": "Hit",
    "core.remedies": "Remedy",
    "core.tallies": "Tally",
    "core.records": "Checkpoint Conflict Hold Proposal Report RunInfo",
    "commands.exporting": "Exported",
    "commands.guarding": "Finding",
    "commands.holds": "Confirmed",
    "commands.importing": "Imported",
    "commands.resolving": "Resolved",
    "commands.restoring": "Restored",
    "commands.reviewing": "Approved ProposalDetails ProposedChange",
    "commands.sync.commits": "Synced SyncedChange",
    "commands.undoing": "NotReverted Reverted Undone",
    "core.catalog": "BaseInfo LinkInfo Metrics Problem Prunable Purged",
    "store.pruning": "Pruned",
}

if TYPE_CHECKING:
    from kbfs.admin.pruning import Pruned
    from kbfs.admin.scanning import Finding
    from kbfs.api.connecting import connect, connect_async
    from kbfs.api.mounting import AsyncRun, Mount, Run, mount
    from kbfs.api.records import (
        Change,
        ConflictDiffs,
        Document,
        Event,
        Item,
        Pending,
        RunDetails,
        Status,
        Version,
    )
    from kbfs.api.session import Stream
    from kbfs.api.store import AsyncStore, Store
    from kbfs.api.tool_runs import AsyncToolRun, ToolRun
    from kbfs.api.tooling import Tools, tools
    from kbfs.conflicts.holds import Confirmed
    from kbfs.conflicts.resolving import Resolved
    from kbfs.frontends.tools.definitions import ToolDefinition, ToolResult
    from kbfs.history.restore import Restored
    from kbfs.history.undo import NotReverted, Reverted, Undone
    from kbfs.model.catalog import BaseInfo, LinkInfo, Metrics, Problem, Prunable, Purged
    from kbfs.model.errors import (
        Blocked,
        Changed,
        Clash,
        Denied,
        Errno,
        Held,
        Invalid,
        KbfsError,
        Refused,
        TooLarge,
        Unavailable,
        Unknown,
    )
    from kbfs.model.members import Member
    from kbfs.model.pages import Entry, Line, Match, Page, RunSummary, Trashed
    from kbfs.model.records import Checkpoint, Conflict, Hold, Proposal, Report, RunInfo
    from kbfs.model.remedies import Remedy
    from kbfs.model.tallies import Tally
    from kbfs.review.operations import Approved, ProposalDetails, ProposedChange
    from kbfs.search.matching import Grepped
    from kbfs.search.passages import Hit
    from kbfs.sync.commits import Synced, SyncedChange
    from kbfs.sync.exporting import Exported
    from kbfs.sync.importing import Imported
else:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"kbfs.{home}"), name)
        raise AttributeError(f"module 'kbfs' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
