"""Claims, makes, removes and moves names, mostly by journaling. Hold the base's lock for these."""

import errno
import time

from kbfs.model.change import Changeset, ConflictKind, Delete, Refusal, Update
from kbfs.model.errors import Changed, Errno, Held, Refused
from kbfs.model.journal import JournalEntry
from kbfs.model.names import check_depth
from kbfs.model.nodes import Node, Place, new_id
from kbfs.planners.moving import Move, height_of, plan_move
from kbfs.run.assess import Seen
from kbfs.run.open_conflicts import OpenConflict
from kbfs.run.refusing import log_conflict
from kbfs.run.state import State
from kbfs.store.area import Moved, folders_below


async def claim(state: State, place: Place, *, asks: bool) -> Seen:
    _check_new_name(state, place)
    stored = state.view.left_behind(place)
    if stored and not stored.is_folder:
        _continue(state, stored)
        return Seen(stored)
    departed = None
    if asks and state.view.is_stored(place.parent):
        departed = state.basis.missed(place, await state.tree_cache.departures(place))
        _check_folder(state, place.parent)
    return Seen(Node(new_id(), *place, "document", mtime=time.time_ns()), departed)


def _continue(state: State, stored: Node) -> None:
    """Lets a name that the run has freed keep its document's id and history. If the document was
    moved away, what is at its target becomes a new document with the same content."""
    entry = state.journal.get(stored.id)
    state.journal.drop(stored.id)
    if entry and entry.target:
        copy = entry._replace(
            node=new_id(),
            origin=None,
            mode=stored.mode,
            mtime=stored.mtime,
            content=stored.hash,
            size=stored.size,
            copy_of=stored.id,
        )
        state.journal.put(copy)
        state.observer.copied_away(stored, copy.as_node())


async def mkdir(state: State, place: Place, mode: int) -> Node:
    view = state.view
    await state.check_room()
    _check_new_name(state, place)
    check_depth(len(view.folders_above(place.parent)))
    stored = view.left_behind(place)
    if stored and stored.is_folder and view.node(stored.id) is None:
        state.journal.drop(stored.id)
        if stored.mode != mode:
            await set_attributes(state, Update(stored.id, mode=mode))
        return stored._replace(mode=mode)
    entry = JournalEntry(new_id(), "folder", None, place, 0, view.path(place))
    state.journal.put(entry := entry._replace(mode=mode, mtime=time.time_ns()))
    return entry.as_node()


async def set_attributes(state: State, step: Update) -> None:
    entry = state.journal.get(step.node)
    if entry and entry.origin is None:
        mode = entry.mode if step.mode is None else step.mode
        mtime = entry.mtime if step.mtime is None else step.mtime
        state.journal.put(entry._replace(mode=mode, mtime=mtime))
    else:
        await state.committer.commit(Changeset([step]))


async def remove(state: State, node: Node, place: Place, kept_in: str | None) -> None:
    state.check_scope(place)
    if node.is_folder:
        if await state.view.names(node.id):
            raise Errno(errno.ENOTEMPTY)
    elif await _remove_own(state, node.id, place, kept_in):
        return
    else:
        await _refuse_if_stale(state, node.id, place, "stale-delete", state.view.path(place))
    state.journal.put(_entry(state, node, place).deleted(state.basis.of(node.id)))


async def _remove_own(state: State, node_id: str, place: Place, kept_in: str | None) -> bool:
    """Removes one of the run's own documents at once, and says whether it is gone."""
    node = state.tree_cache.node(node_id)
    if node is None or node_id in state.journal or not state.view.is_own(node_id):
        return False
    step = state.own_documents.last_step(node, kept_in)
    try:
        outcome = await state.committer.commit(Changeset([step]))
    except Held:
        return False  # it is the last document in the base
    except Changed:
        await state.tree_cache.survey([node_id])
        return state.view.node(node_id) is None
    if isinstance(step, Delete):
        state.own_documents.trashed[place] = outcome.nodes[node_id]
    return True


async def move(state: State, node: Node, old: Place, new: Place, occupant: Node | None) -> None:
    view = state.view
    await state.check_room()
    _check_folder(state, new.parent)
    state.check_scope(old)
    state.check_scope(new)
    if occupant is None:
        _check_new_name(state, new)
    above, depth = view.folders_above(new.parent), len(view.folders_above(old.parent))
    # Only a folder that goes deeper is worth measuring.
    below: dict[str, Place] = {}
    if node.is_folder and len(above) > depth:
        below = await folders_below(state.writer, node.id, moved_folders(state))
    is_empty = not (occupant and occupant.is_folder and await view.names(occupant.id))
    source, path, height = _entry(state, node, old), view.path(new), height_of(node.id, below)
    entry = plan_move(Move(source, new, path, above, occupant, is_empty, depth, height))
    if occupant and view.node(occupant.id):
        if not occupant.is_folder:
            await _refuse_if_stale(state, occupant.id, new, "stale-rename", view.path(old), path)
        state.journal.put(_entry(state, occupant, new).deleted(state.basis.of(occupant.id)))
    state.journal.put(entry)


def moved_folders(state: State) -> Moved:
    """The run's place for each folder that it has made, moved or deleted."""
    proposed = (node for node in state.tree_cache.proposed.values() if node.is_folder)
    moved = {node.id: node.place if node.live and node.parent else None for node in proposed}
    for entry in state.journal:
        if entry.kind == "folder":
            moved[entry.node] = entry.target if state.view.node(entry.node) else None
    return moved


async def _refuse_if_stale(
    state: State, node: str, at: Place, kind: ConflictKind, path: str, target: str | None = None
) -> None:
    """Refuses a deletion now, and not at the run's end, if it is already known to be stale."""
    stored = state.tree_cache.node(node)
    if stored and stored.live and (cause := state.basis.outside_change(stored)):
        basis = state.basis.of(node)
        state.basis.refused(node)
        conflict = await log_conflict(state, Refusal(kind, path, node, basis, cause.id, target))
        state.conflicts.add(at, OpenConflict(conflict, None, max(cause.revision, stored.revision)))
        raise Refused(
            f"Someone else has changed {state.writer.base.folder}/{target or path}, so it stays, "
            f"and that is conflict {conflict}; read it with `kbfs cat`, then try again.",
            conflict,
            stored.version,
        )
    state.conflicts.unlinked(at)


def _check_new_name(state: State, place: Place) -> None:
    """Raises unless the run may create this name. The base's rules apply only if the store does not
    have the name already."""
    _check_folder(state, place.parent)
    state.check_scope(place)
    if not state.view.left_behind(place):
        state.denials.check_name(place)


def _check_folder(state: State, folder: str) -> None:
    if state.view.node(folder) is None:
        raise Errno(errno.ENOENT)


def _entry(state: State, node: Node, place: Place) -> JournalEntry:
    return state.journal.get(node.id) or JournalEntry.in_place(
        node.id, node.kind, place, state.basis.of(node.id), state.view.path(place)
    )
