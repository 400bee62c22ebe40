"""Lists runs and their changes, a document's versions and their diffs, and the trash."""

import itertools
from collections import Counter
from datetime import datetime
from typing import NamedTuple

from kbfs import checks
from kbfs.history import rows
from kbfs.history.effects import Action, Effect, effects
from kbfs.history.undo_record import undo_record
from kbfs.model import wording
from kbfs.model.names import is_within
from kbfs.model.nodes import Kind
from kbfs.model.pages import Page, RunSummary, Trashed, page_of
from kbfs.model.records import Conflict, Hold, RunInfo
from kbfs.model.reports import Report
from kbfs.run import paths
from kbfs.store import comparing, lookups
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.text import diffs


class Version(NamedTuple):
    """One version of a document."""

    version: int
    size: int
    author: str
    run: str
    at: datetime
    path: str  # at that time


class Change(NamedTuple):
    """A run's net effect on one document or folder."""

    base: str
    action: Action
    id: str
    kind: Kind
    path: str
    old_path: str | None
    version: int
    size: int
    old_size: int | None
    old_version: int  # before the run's first change to it; 0 if it made it

    @classmethod
    def of(cls, base: str, effect: Effect) -> "Change":
        before, after = effect.first.before, effect.last.after
        net = effect.last._replace(before=before, old_path=effect.first.old_path)
        old = (before.size, before.version) if before else (None, 0)
        where = net.path, net.moved_from
        return cls(
            base, effect.action, after.id, after.kind, *where, after.version, after.size, *old
        )


class RunDetails(NamedTuple):
    """All that one run did."""

    run: RunInfo
    changes: list[Change]
    conflicts: list[Conflict]
    holds: list[Hold]
    pruned: bool  # some changes may be missing


async def runs(
    database: Database,
    *,
    base: str | None = None,
    agent: str | None = None,
    last: int | None = None,
) -> list[RunInfo]:
    """The runs, oldest first. A call that changes a base is one too."""
    base, agent = checks.optional_text(base, "base"), checks.optional_text(agent, "agent")
    checks.optional_number(last, "last")
    await lookups.check_filters(database, base, None)
    return await database.runs(base=base, agent=agent, last=last)


async def run_info(database: Database, run: str) -> RunInfo:
    """One run, without what it did."""
    return await lookups.run(database, checks.text(run, "run"))


async def run_report(database: Database, run: str) -> Report:
    """A run's report, with what is open now. The store does not know what only the run saw, so
    `discarded`, `blocked` and `failed` are empty."""
    info = await run_info(database, run)
    report = (await database.summary(info.id, finishes=False)).as_report()
    if states := Counter[str](each.state for each in await undo_record(database, info.id)):
        report.notices.append(wording.undo_notice(states))
    return report


async def run_details(database: Database, run: str) -> RunDetails:
    """All that a run wrote, moved, deleted, or had refused or held."""
    info = await lookups.run(database, checks.text(run, "run"))
    changes, pruned = [], False
    for base, start in info.bases.items():
        reader = await Reader.open(database, base)
        pruned |= start < await rows.horizon(reader)
        found = await rows.effects_of(reader, info, whole=False)
        changes += [Change.of(base, effect) for effect in found]
    changes.sort(key=lambda change: (change.base, change.path))
    conflicts = await database.conflicts(run=run, closed_too=True)
    holds = await database.holds(run=run, closed_too=True)
    return RunDetails(info, changes, conflicts, holds, pruned)


async def browse_runs(
    database: Database,
    *,
    base: str | None = None,
    agent: str | None = None,
    live: bool = False,
    after: str | None = None,
    limit: int = checks.PAGE_SIZE,
) -> Page[RunSummary]:
    """The runs, or only the `live` ones, the newest first."""
    if base is not None:
        await database.base(checks.text(base, "base"))
    (before,) = checks.page_key(after, "([0-9a-f]{16})", "")
    found = await database.runs(
        base=base,
        agent=checks.optional_text(agent, "agent"),
        last=checks.page_size(limit) + 1,
        before=before or None,
        live=live,
    )
    page = page_of(found[::-1], limit, lambda run: run.id)
    glimpses = await database.glimpses([run.id for run in page.items], base)
    pairs = zip(page.items, glimpses, strict=True)
    return Page([RunSummary(run, *glimpse) for run, glimpse in pairs], page.next)


async def browse_changes(
    database: Database, run: str, *, after: str | None = None, limit: int = checks.PAGE_SIZE
) -> Page[Change]:
    """What a run did: each document's net change once, paged by when the run first changed it."""
    bases = list((await run_info(database, run)).bases)
    first, revision, node = checks.page_key(
        after, f"{checks.KEY_NUMBER} {checks.KEY_NUMBER} {checks.KEY_ID}", "0", "0", checks.FIRST_ID
    )
    changes: list[Change] = []
    for index in range(int(first), len(bases)):
        reader, room = await Reader.open(database, bases[index]), checks.page_size(limit)
        after_node = int(revision), node
        found = effects(await rows.read_by_node(reader, run, after_node, room + 1))
        folded = (Change.of(bases[index], each) for each in found[:room])
        changes += sorted(folded, key=lambda change: change.path)
        if len(found) > room:
            last = found[room - 1].first
            return Page(changes, f"{index} {last.revision} {last.after.id}")
        revision, node = "0", checks.FIRST_ID
    return Page(changes, None)


async def versions(database: Database, ref: str, *, id: str | None = None) -> list[Version]:
    """A document's versions, oldest first. It may be in the trash, and `id` picks it by its id. Of
    consecutive versions that were written through one open file, only the last is listed."""
    where, id = checks.ref(ref), checks.optional_id(id)
    reader = await Reader.open(database, where.base)
    node = await paths.find_even_in_trash(reader, where, id)
    stored = await reader.versions(node.id)
    found = await rows.read(reader, node=node.id)
    written_at = {row.after.version: row.path for row in reversed(found)}
    groups = itertools.groupby(stored, lambda each: each.handle or -each.version)
    last = (list(group)[-1] for _, group in groups)
    return [
        Version(
            v.version, v.content.size, v.author, v.run, v.at, written_at.get(v.version, where.path)
        )
        for v in last
    ]


async def undone_by(database: Database, run: str) -> RunInfo | None:
    """The run that took this one back, unless that was itself taken back."""
    for undo in await database.undos_of(checks.text(run, "run")):
        if not await undone_by(database, undo):
            return await lookups.run(database, undo)
    return None


async def trash(database: Database, ref: str) -> list[Trashed]:
    """The deleted documents below BASE[/FOLDER]."""
    where = checks.ref(ref)
    found = await (await Reader.open(database, where.base)).trash(where.names)
    if not any(each.path == where.path for each in found):
        raise paths.missing(where)
    return [
        Trashed(node.id, path, node.version, node.size, author, node.placed_by, at)
        for path, node, author, at in found
        if not node.live and not node.is_folder and is_within(path, where.path)
    ]


async def browse_trash(
    database: Database, base: str, *, after: str | None = None, limit: int = checks.PAGE_SIZE
) -> Page[Trashed]:
    """The deleted documents, the last deleted first."""
    found = await database.base(checks.text(base, "base"))
    revision, node = checks.page_key(
        after, f"{checks.KEY_NUMBER} {checks.KEY_ID}", str(checks.INT8), checks.FIRST_ID
    )
    rows = await database.browse_trash(found.id, int(revision), node, checks.page_size(limit) + 1)
    page = page_of(rows, limit, lambda row: f"{row.revision} {row.trashed.id}")
    return Page([trashed for _, trashed in page.items], page.next)


async def diff(database: Database, ref: str, old: int | None = None, new: int | None = None) -> str:
    """A unified diff of two versions: by default the newest and the one before it. Version 0
    is no document."""
    old, new = checks.optional_number(old, "old"), checks.optional_number(new, "new")
    where = checks.ref(ref)
    reader = await Reader.open(database, where.base)
    node = await paths.find_even_in_trash(reader, where)
    new = node.version if new is None else new
    old = max(new - 1, 0) if old is None else old
    before, after = [await paths.version(reader, where, node, n) if n else None for n in (old, new)]
    names = (
        f"{diffs.quoted(f'{side}/{where.path}')}\t(version {number})"
        for side, number in (("a", old), ("b", new))
    )
    return await comparing.diff(Contents(reader).whole, before, after, *names)
