"""Tells which refused changes a later attempt has overtaken.

To make such a change would put an older text over a newer one. A person may choose that for one
conflict, but no decision about many does it.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime

from kbfs import checks
from kbfs.conflicts.standing import document_of
from kbfs.model.records import Conflict, Proposal, StoredVersion
from kbfs.store import lookups
from kbfs.store.calls import Database

_MOST_RECALLED = 1000  # of a base's proposals, and of a document's conflicts


async def overtaken(database: Database, ids: Iterable[int]) -> list[int]:
    """Those of these conflicts whose document has since been given a later attempt: another
    refused text, or a change by the same agent."""
    found, proposals = [], dict[str, list[Proposal]]()
    for id in ids:
        conflict = await lookups.conflict(database, checks.serial(id))
        if entry := await document_of(database, conflict):
            if (base := conflict.base) not in proposals:
                proposals[base] = await database.proposals(
                    base=base, closed_too=True, last=_MOST_RECALLED
                )
            others = await database.conflicts(
                base=base, node=conflict.node or entry.id, closed_too=True, last=_MOST_RECALLED
            )
            versions = await database.versions((await database.base(base)).id, entry.id)
            if is_overtaken(conflict, others, versions, proposals[base]):
                found.append(id)
    return found


def is_overtaken(
    conflict: Conflict,
    others: Sequence[Conflict],
    versions: Sequence[StoredVersion],
    proposals: Sequence[Proposal],
) -> bool:
    """`others` and `versions` are its document's, and `proposals` its base's."""
    made = made_at(conflict, proposals)
    if any(
        each.kept in ("refused", "merged", "edited")
        and each.refused != conflict.refused
        and made_at(each, proposals) > made
        for each in others
    ):
        return True
    landings = {p.decided_by for p in proposals if p.agent == conflict.agent and p.at > made}
    return any(
        each.run in landings or (each.author == conflict.agent and each.at > made)
        for each in versions
    )


def made_at(conflict: Conflict, proposals: Sequence[Proposal]) -> datetime:
    """A proposed change becomes a conflict only at its approval, which may be long after."""
    own = (each.at for each in proposals if each.run == conflict.run and each.at < conflict.at)
    return max(own, default=conflict.at)
