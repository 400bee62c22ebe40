"""Reconciliation: decides which journal entries still apply to the store as it is now.

1. An entry is refused if others have changed its own node, and left out if it is already true or
   reaches outside the link's scopes. The rest are candidates.
2. Candidates that cannot stand together are removed, until the rest form a valid tree: a target is
   taken or its folder is gone, a deleted folder would not be empty, or a move would make a cycle or
   go too deep. Each removal may cause others, so this repeats.
3. If listing safety objects, the deletions are held, and step 2 finds what must wait with them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kbfs.model.access import Scopes, is_in_scope
from kbfs.model.change import ConflictKind, Create, Delete, HoldReason, Refusal, Step, Update
from kbfs.model.journal import JournalEntry
from kbfs.model.names import is_too_deep
from kbfs.model.nodes import Node, Place, lineage
from kbfs.planners.basis import Departure, outside_change
from kbfs.planners.safety import Safety, hold_reason, places_document

# A basis that is never stale, for a caller that checks versions itself and needs only a valid tree.
ANY_BASIS = 2**63


@dataclass
class Survey:
    """A snapshot of the part of the store that some journal entries touch."""

    # The entries' nodes, those at their targets, all above them, and the folders below moved ones.
    nodes: Mapping[str, Node]
    children: Mapping[str, int] = field(default_factory=dict)  # counted in each folder to delete
    safety: Safety = field(default_factory=Safety)
    departures: Sequence[Departure] = ()
    is_calm: bool = False  # others have taken nothing from the folder that was asked about
    scopes: Scopes | None = None  # of the run's link

    def __post_init__(self) -> None:
        self._occupants = {node.place: node for node in self.nodes.values() if node.live}

    def occupant(self, place: Place) -> Node | None:
        return self._occupants.get(place)


@dataclass
class Plan:
    """What becomes of a journal: steps to commit, refusals to log, and entries to hold."""

    steps: list[Step] = field(default_factory=list)
    refusals: dict[str, Refusal] = field(default_factory=dict)  # by the node of the entry
    held: list[JournalEntry] = field(default_factory=list)
    reason: HoldReason | None = None
    out_of_scope: list[JournalEntry] = field(default_factory=list)


def plan(
    entries: Iterable[JournalEntry], survey: Survey, run: str, *, guarded: bool = True
) -> Plan:
    """Plans a run's entries. `guarded` applies listing safety; it is off where a person has
    confirmed the entries, or the caller checks that itself."""
    entries = list(entries)
    if guarded and survey.safety.has_gap and entries:
        return Plan(held=entries, reason="interrupted")
    candidates = _Candidates(survey)
    for entry in entries:
        candidates.admit(entry, run)
    out_of_scope = [] if survey.scopes is None else candidates.sift_scopes()
    candidates.sift()
    # A rename over a document that was edited is one conflict, not two.
    refusals = {
        node: refusal
        for node, refusal in candidates.refusals.items()
        if refusal.kind != "stale-delete" or survey.nodes[node].place not in candidates.lost_targets
    }
    wanted = dict(candidates.active)
    reason = guarded and hold_reason(
        survey.safety,
        sum(entry.deletes_document for entry in wanted.values()),
        places_document=places_document(wanted.values()),
    )
    if reason:
        candidates.active = {node: entry for node, entry in wanted.items() if entry.target}
        candidates.sift()
    return Plan(
        steps=[
            step_for(entry, survey.nodes.get(node)) for node, entry in candidates.active.items()
        ],
        refusals=refusals,
        held=[entry for node, entry in wanted.items() if node not in candidates.active],
        reason=reason or None,
        out_of_scope=out_of_scope,
    )


def step_for(entry: JournalEntry, node: Node | None) -> Step:
    """The step that carries out an entry. `node` is its node as stored, if it is stored."""
    if node is None:
        assert entry.target
        return Create(entry.node, entry.target, entry.kind, entry.mode, entry.mtime, entry.content)
    if entry.target is None:
        return Delete.of(node)
    return Update(node.id, origin=node.place, target=entry.target)


class _Candidates:
    """The entries that may still apply, in `active`, and the refusals so far."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._nodes = survey.nodes
        self.active: dict[str, JournalEntry] = {}
        self.refusals: dict[str, Refusal] = {}
        self.lost_targets: set[Place] = set()

    def admit(self, entry: JournalEntry, run: str) -> None:
        """Judges an entry by its own node alone. One that is already true needs nothing."""
        node = self._nodes.get(entry.node)
        if entry.origin is None:
            if node is None:
                self.active[entry.node] = entry
        elif entry.target is None:
            if node is None or not node.live:
                return
            cause = (
                None if node.is_folder else outside_change(node, entry.basis, run, self._nodes.get)
            )
            if cause:
                self._refuse(entry, "stale-delete", cause.id)
            else:
                self.active[entry.node] = entry
        elif node is None or not node.live or node.place not in (entry.origin, entry.target):
            self._refuse(entry, "stale-rename", entry.node)
        elif node.place == entry.origin:
            self.active[entry.node] = entry

    def sift_scopes(self) -> list[JournalEntry]:
        """Takes out each entry that leaves or enters a folder that may not be written in."""

        def may_write_in(folder: str) -> bool:
            while (new := self.active.get(folder)) and new.target and folder not in self._nodes:
                folder = new.target.parent
            node = self._nodes.get(folder)
            above = (each.id for each in lineage(node, self._nodes.get)) if node else None
            return above is None or is_in_scope(self._survey.scopes, above)

        def is_allowed(entry: JournalEntry) -> bool:
            now = self._nodes[entry.node].place if entry.origin else None
            return all(may_write_in(place.parent) for place in (now, entry.target) if place)

        found = [entry for entry in self.active.values() if not is_allowed(entry)]
        for entry in found:
            del self.active[entry.node]
        self.lost_targets.update(entry.target for entry in found if entry.target)
        return found

    def sift(self) -> None:
        # Moves come last: one may close a cycle, or go too deep, only until another is refused.
        while self._sift_targets() or self._sift_deletions() or self._sift_moves():
            pass

    def _refuse(self, entry: JournalEntry, kind: ConflictKind, cause: str) -> None:
        self.active.pop(entry.node, None)
        self.refusals[entry.node] = Refusal(
            kind, entry.path, entry.copy_of or entry.node, entry.basis, cause, entry.target_path
        )
        if entry.copy_of and entry.target and entry.target_path:
            # Its old name has a new text by now, so only the conflict can keep the one that moved.
            rival = self._survey.occupant(entry.target)
            self.refusals[entry.node] = Refusal(
                "already-exists" if rival else "deleted",
                entry.target_path,
                rival and rival.id,
                cause=cause,
                content=entry.content,
            )
        if entry.target:
            self.lost_targets.add(entry.target)

    def _sift_targets(self) -> bool:
        before = len(self.active)
        claimed: dict[Place, JournalEntry] = {}
        for entry in list(self.active.values()):
            if entry.target is None:
                continue
            new_folder = entry.origin is None and entry.kind == "folder"
            occupant = self._survey.occupant(entry.target)
            if not self._will_exist(entry.target.parent):
                self._refuse(
                    entry, "deleted" if new_folder else "stale-rename", entry.target.parent
                )
            elif occupant and occupant.id not in self.active:
                self._refuse(entry, "already-exists" if new_folder else "stale-rename", occupant.id)
            elif claimed.setdefault(entry.target, entry) is not entry:
                self._refuse(entry, "stale-rename", entry.node)
        return len(self.active) < before

    def _will_exist(self, folder: str) -> bool:
        node = self._nodes.get(folder)
        return node.live if node else folder in self.active

    def _sift_deletions(self) -> bool:
        """Keeps a folder that will not be empty, and whatever a refused rename was to replace."""
        remaining = Counter(self._survey.children)
        for entry in self.active.values():
            if entry.origin:
                remaining[self._nodes[entry.node].place.parent] -= 1
            if entry.target:
                remaining[entry.target.parent] += 1
        kept = [
            entry.node
            for entry in self.active.values()
            if entry.target is None
            and (remaining[entry.node] > 0 or self._nodes[entry.node].place in self.lost_targets)
        ]
        for node in kept:
            del self.active[node]
        return bool(kept)

    def _sift_moves(self) -> bool:
        places_folder = any(e.kind == "folder" and e.target for e in self.active.values())
        return places_folder and (self._break_cycle() or self._limit_depth())

    def _limit_depth(self) -> bool:
        """Refuses one entry that would put a folder too deep, and says if it did. Others may have
        deepened a folder since the run moved it, or moved something into it."""
        stored = (node.id for node in self._nodes.values() if node.live and node.is_folder)
        new = (e.node for e in self.active.values() if e.kind == "folder" and not e.origin)
        for folder in (*stored, *new):
            above = [folder]
            while parent := self._parent_after(above[-1]):
                above.append(parent)
            node = self._nodes.get(folder)
            was = len([*lineage(node, self._nodes.get)]) - 1 if node else 0
            if is_too_deep(len(above) - 1, was=was):
                entry = next(e for e in map(self.active.get, above) if e and e.target)
                self._refuse(entry, "stale-rename" if entry.origin else "deleted", entry.node)
                return True
        return False

    def _break_cycle(self) -> bool:
        for entry in self.active.values():
            if entry.kind != "folder" or entry.target is None:
                continue
            above: str | None = entry.target.parent
            seen = set()
            while above and above not in seen:
                if above == entry.node:
                    self._refuse(entry, "stale-rename", entry.target.parent)
                    return True
                seen.add(above)
                above = self._parent_after(above)
        return False

    def _parent_after(self, folder: str) -> str | None:
        entry = self.active.get(folder)
        return entry.target.parent if entry and entry.target else self._nodes[folder].parent
