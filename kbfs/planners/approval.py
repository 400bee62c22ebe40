"""Decides what approving a proposal does to the base as it stands now.

A proposal has one net change for each node. New texts and modes go through `plan_write`, as a run's
saves do; the caller has merged those that others edited since. Creations, moves and deletions go
through `plan`, as a run's journal does. The two results are joined into one step for each node, so
a document lands whole, or else becomes a conflict.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kbfs.model.change import Delete, Refusal, Step, Update
from kbfs.model.journal import Journal, JournalEntry
from kbfs.model.nodes import Content, Node, lineage
from kbfs.model.proposals import Proposed
from kbfs.planners.basis import Find
from kbfs.planners.plan import ANY_BASIS, Survey, plan
from kbfs.planners.safety import Safety, hold_reason, places_document
from kbfs.planners.writing import CONFLICT_KINDS, Standing, Verdict, Write, plan_write


@dataclass
class Approval:
    """The steps that approve some changes, and the conflicts of those that cannot land."""

    steps: dict[str, Step]
    refusals: dict[str, Refusal]
    would_empty: bool


@dataclass
class Forecast:
    """The plan for some of a proposal's changes, with what it was made from."""

    chosen: Sequence[Proposed]
    survey: Survey
    approval: Approval
    merged: dict[str, Content]  # by node
    texts: dict[Content, bytes] = field(repr=False)  # those merges that the store lacks

    def sized(self, after: Mapping[str, Node]) -> dict[str, Node]:
        """Gives the nodes that the steps leave the sizes of their new contents."""
        sizes = dict(filter(None, (*(c.content for c in self.chosen), *self.merged.values())))
        return {id: n._replace(size=sizes.get(n.hash or "", n.size)) for id, n in after.items()}


def journal_of(chosen: Sequence[Proposed], new_folders: Mapping[str, Proposed]) -> Journal:
    """The chosen changes as a journal, with the new folders that they need, chosen or not."""
    journal = Journal(each.as_entry() for each in chosen)
    for entry in [*journal]:
        place = entry.target
        while place and (folder := new_folders.get(place.parent)) and folder.node not in journal:
            journal.put(folder.as_entry())
            place = folder.target
    return journal


def needs_merge(change: Proposed, stored: Node | None) -> bool:
    """Whether the stored text is neither the one that a change was made from, nor its result."""
    if not (change.content and stored and stored.live) or stored.is_folder:
        return False
    return stored.content not in (change.was, change.content)


def plan_approval(
    chosen: Sequence[Proposed], journal: Journal, survey: Survey, merged: Mapping[str, Content]
) -> Approval:
    """Plans the approval of the chosen changes. `merged` has, by node, the merged content of each
    change that `needs_merge`; one that is missing there clashes."""
    writes, refusals = _plan_texts(chosen, survey, merged)
    changes = {each.node: each for each in chosen}
    lost_targets = {changes[node].target for node in refusals if node in journal}
    entries = [
        _with_its_basis(entry, changes.get(entry.node), survey)
        for entry in journal
        if entry.node not in refusals and not _is_there(entry, journal, survey)
        if entry.target or entry.origin not in lost_targets
    ]
    decided = plan(entries, survey, "", guarded=False)
    steps = {step.node: step for step in decided.steps}
    for node, refusal in decided.refusals.items():
        refusals[node] = _as_conflict(refusal, journal.get(node), survey)
    for node, write in writes.items():
        if node not in refusals:
            move = steps.get(node)
            steps[node] = write._replace(target=move.target) if isinstance(move, Update) else write
    landing = [entry for entry in entries if entry.node in steps]
    deletions = sum(
        isinstance(step, Delete) and not survey.nodes[node].is_folder
        for node, step in steps.items()
    )
    safety = Safety(has_survivor=survey.safety.has_survivor)
    is_held = hold_reason(safety, deletions, places_document=places_document(landing))
    return Approval(steps, refusals, would_empty=bool(is_held))


def _plan_texts(
    chosen: Iterable[Proposed], survey: Survey, merged: Mapping[str, Content]
) -> tuple[dict[str, Update], dict[str, Refusal]]:
    """Judges each new text or mode of a node that the store has had."""
    writes, refusals = {}, {}
    for change in chosen:
        known = survey.nodes.get(change.node)
        stored = known if known and known.live else None
        if change.target is None or not (known or change.origin):
            continue
        if change.content is None:
            if stored and change.origin and change.mode not in (None, stored.mode):
                writes[change.node] = Update(stored.id, None, stored.place, mode=change.mode)
            continue
        content, standing = merged.get(change.node, change.content), Standing.CURRENT
        if stored is None or stored.is_folder:
            standing = Standing.BLOCKED if stored else Standing.VACATED
        elif needs_merge(change, stored):
            standing = Standing.EDITED
        verdict, step = plan_write(
            Write(
                stored.place if stored else change.target,
                standing,
                stored,
                change.mtime,
                change.mode,
                change.kind,
                same_bytes=bool(stored and stored.content == content),
                takes_back=change.node not in merged,
            )
        )
        if not isinstance(step, Update):
            path = path_of(stored, survey.nodes.get) if stored else change.path
            subject = change.node, change.basis, change.node
            kind, kept = CONFLICT_KINDS[standing], change.content.hash
            refusals[change.node] = Refusal(kind, path, *subject, change.target_path, kept)
        elif verdict is not Verdict.SAME:
            writes[change.node] = step._replace(content=content.hash)
        elif stored and change.mode not in (None, stored.mode):
            writes[change.node] = step
    return writes, refusals


def _with_its_basis(entry: JournalEntry, change: Proposed | None, survey: Survey) -> JournalEntry:
    """Lets a deletion pass the planner if the document has the place and the text that the run saw,
    even if those came later, from the approval of the run's own earlier proposal."""
    stored = survey.nodes.get(entry.node)
    if entry.target or not (change and stored) or stored.place != entry.origin:
        return entry
    is_as_seen = stored.written <= entry.basis or stored.content == change.was
    return entry._replace(basis=ANY_BASIS) if is_as_seen else entry


def _is_there(entry: JournalEntry, journal: Journal, survey: Survey) -> bool:
    """Whether someone else has made the very same new document."""
    if entry.origin or not entry.target or not entry.content:
        return False
    rival = survey.occupant(entry.target)
    return bool(rival and rival.hash == entry.content and rival.id not in journal)


def _as_conflict(refusal: Refusal, entry: JournalEntry | None, survey: Survey) -> Refusal:
    """Adds the proposed text to the refusal of a move or a creation, so that it is not lost."""
    if entry is None or entry.content is None or entry.target is None:
        return refusal
    if entry.origin:
        return refusal._replace(content=entry.content)
    if rival := survey.occupant(entry.target):
        path = path_of(rival, survey.nodes.get)
        return Refusal("already-exists", path, rival.id, cause=rival.id, content=entry.content)
    return Refusal("deleted", entry.path, cause=refusal.cause, content=entry.content)


def path_of(node: Node, find: Find) -> str:
    return "/".join(reversed([each.name for each in lineage(node, find) if each.parent]))
