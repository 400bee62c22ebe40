"""Plans a sync's moves, new folders and deletions.

The paths that are new or have gone are paired into moves, and `Layout` writes the result as a
journal. The planner judges that like a run's, so what the base has changed since becomes a
conflict, and listing safety may hold the deletions. The plan is split into commits: moves and
folders before the texts; deletions, and then the hold, after them.
"""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from kbfs.model.change import Changeset, Create, Delete, restoring
from kbfs.model.errors import Blocked
from kbfs.model.journal import JournalEntry
from kbfs.model.nodes import Node
from kbfs.model.tracked import Tracked
from kbfs.planners.plan import Plan, plan
from kbfs.planners.safety import for_sync, is_hidden
from kbfs.store import guard
from kbfs.store.contents import Contents
from kbfs.store.planning import survey_for
from kbfs.store.reader import Reader
from kbfs.sync.commits import Commit, SyncedChange
from kbfs.sync.folder import Folder
from kbfs.sync.layout import Layout
from kbfs.sync.listing import Skip
from kbfs.sync.moves import find_moves
from kbfs.sync.tracking import compare, folder_of, lineage, name_of, offered_again

_KEPT = "it has gone, but nothing is deleted while a part of the folder is missing"


class Places(NamedTuple):
    """The commits that come before and after the texts, and what the texts need to know."""

    first: Commit
    last: list[Commit]
    layout: Layout
    documents: list[str]  # the paths that have changed
    refused: set[str]  # the nodes for which an earlier sync has a conflict open


async def plan_places(
    reader: Reader, folder: Folder, at_start: Mapping[str, Tracked], *, overwrite: bool
) -> Places:
    """Plans one attempt at a sync. `at_start` has the tracked paths as they were before the first
    attempt, from which the limit on deletions is counted."""
    # A dry run has stored nothing, so only `at_start` has what it has learnt of an export.
    tracked = await reader.tracked() if reader.run else at_start
    present = folder.present
    refused = await reader.refused_in_sync()
    if overwrite:
        tracked = offered_again(tracked, present, refused)
    changed, gone = compare(tracked, present, folder.listing.skipped)
    revision, tree = await reader.revision(), await reader.tree(reader.base.root.id)
    found = await find_moves(Contents(reader), folder, tracked, changed, gone, tree)
    changed = _allowed(reader, folder, changed, tree, tracked)
    moves = {path: found[path] for path in changed if path in found}
    moved = {was.path for was in found.values()}
    live = {node.id for node in tree.values()}
    deletions = _deletions(folder, [was for was in gone.values() if was.path not in moved], live)
    # A folder of the base may be missing above a file that has changed.
    homeless = {each for path in changed for each in lineage(path)} - moves.keys()
    homeless = {p for p in homeless if p not in tracked or tracked[p].node not in live or p in gone}
    names = dict.fromkeys(map(name_of, homeless))
    trash = await reader.database.trash_named(reader.base.id, names) if names else []
    layout = Layout(reader.base.root.id, revision, tree, tracked, present, moves, trash)
    layout.lay_out(changed, deletions)
    documents = [path for path in changed if present[path].kind != "folder"]

    survey = await survey_for(reader.survey, layout.journal)
    # As in a run, a document that the sync itself adds counts as one that remains.
    if any(not is_hidden(path) and layout.known(path) is None for path in documents):
        survey.safety = survey.safety._replace(has_survivor=True)
    counted = (w for w in at_start.values() if w.kind != "folder" and not w.is_gone)
    survey.safety = for_sync(survey.safety, sum(was.node in live for was in counted))
    # To the planner, a folder that comes out of the trash is a new one.
    survey.nodes = {key: node for key, node in survey.nodes.items() if key not in layout.revived}
    decided = plan(layout.journal, survey, "")
    layout.adopt_plan(decided.steps)
    waiting = _waiting(folder, decided, moves, changed)
    documents = [path for path in documents if path not in waiting]

    first, holding = Commit(refused), Commit(refused)
    _add_arranging(first, decided, layout, folder, moves, waiting)
    # Deletions come last if they can, so that a base is never empty on the way.
    last = Commit(refused) if layout.may_delete_last else first
    _add_deletions(last, decided, layout, deletions)
    _add_hold(holding, decided, folder, deletions)
    closing = [holding] if last is first else [last, holding]
    return Places(first, closing, layout, documents, refused)


def _deletions(folder: Folder, gone: list[Tracked], live: Container[str]) -> list[Tracked]:
    """The deletions to make. There are none while a part of the folder is unreadable or not checked
    out, since the missing documents may have moved there."""
    if folder.listing.is_whole:
        return gone
    for was in gone:
        if was.kind != "folder" and was.node in live:
            folder.listing.skip(was.path, Skip(_KEPT))
    return []


def _allowed(
    reader: Reader,
    folder: Folder,
    changed: Iterable[str],
    tree: Mapping[str, Node],
    tracked: Mapping[str, Tracked],
) -> list[str]:
    """The changed paths whose names, and whose folders' names, pass the base's rules."""
    allowed, refused = [], set()
    for path in changed:
        try:
            if folder_of(path) in refused:
                raise Skip("its folder was not imported")
            if path not in tree and path not in tracked:
                guard.check_name(reader.rules, name_of(path))
            allowed.append(path)
        except (Skip, Blocked) as error:
            folder.listing.skip(path, error)
            refused.add(path)
    return allowed


def _waiting(
    folder: Folder, decided: Plan, moves: Mapping[str, Tracked], changed: Iterable[str]
) -> set[str]:
    """The paths at or below a move that needs a held deletion. They are left to a later sync."""
    held = {entry.node for entry in decided.held}
    tops = {path for path, was in moves.items() if was.node in held}
    for path in tops:
        folder.listing.skip(path, Skip("it takes the place of something whose deletion is held"))
    return {path for path in changed if not tops.isdisjoint(lineage(path))} if tops else set()


def _add_arranging(
    commit: Commit,
    decided: Plan,
    layout: Layout,
    folder: Folder,
    moves: Mapping[str, Tracked],
    waiting: Container[str],
) -> None:
    """Adds the moves and new folders. A refused move is tracked too, so it is refused only once."""
    for step in decided.steps:
        if isinstance(step, Create) and step.node in layout.revived:
            commit.change.steps.append(restoring(layout.revived[step.node], step))
        elif not isinstance(step, Delete):
            commit.change.steps.append(step)
    for path, was in moves.items():
        if path in waiting:
            continue
        commit.track(was, was._replace(path=path))
        if was.node in layout.leaving:
            slash = "/" * (was.kind == "folder")
            commit.told.append(SyncedChange("move", path + slash, was.path + slash))
    for path, node in layout.folders.items():
        if node is None:
            folder.listing.skip(path, Skip("the base has a document in its way"))
        elif path and path not in waiting:
            mode = folder.present[path].mode
            commit.track(layout.tracked_as(path), Tracked(path, node, "folder", 0, None, mode))
    for node, refusal in decided.refusals.items():
        if (entry := layout.journal.get(node)) and entry.target:
            commit.refuse(refusal)


def _add_deletions(
    commit: Commit, decided: Plan, layout: Layout, deletions: Iterable[Tracked]
) -> None:
    held = {entry.node for entry in decided.held}
    commit.change.steps += [step for step in decided.steps if isinstance(step, Delete)]
    for was in deletions:
        if was.node not in held:
            commit.untrack(was)
        if was.node in layout.leaving and was.kind != "folder":
            commit.told.append(SyncedChange("delete", was.path))
        elif refusal := decided.refusals.get(was.node):
            commit.refuse(refusal._replace(basis_version=was.version or None))


def _add_hold(commit: Commit, decided: Plan, folder: Folder, deletions: Iterable[Tracked]) -> None:
    """Adds the held deletions. Their paths are tracked as gone, so each is held only once, and
    still has its basis if the file returns."""
    held: dict[str, JournalEntry | None] = {e.node: e for e in decided.held if e.target is None}
    commit.change = Changeset(journal=held, reconciled=True, held=decided.reason)
    for was in (each for each in deletions if each.node in held):
        if was.path in folder.present:
            commit.untrack(was)
        else:
            commit.track(was, was._replace(is_gone=True))
        commit.told += [SyncedChange("hold", was.path)] * (was.kind != "folder")
