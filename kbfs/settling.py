"""Settles several conflicts, holds and proposals in one run, which one undo takes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from kbfs import checks
from kbfs.conflicts import holds, resolving
from kbfs.conflicts.attempts import overtaken
from kbfs.conflicts.standing import document_of
from kbfs.model.errors import Invalid, KbfsError, Refused, Unavailable
from kbfs.model.records import Conflict, Hold, Proposal
from kbfs.review import deciding
from kbfs.run.command import author, authored_by, command_in
from kbfs.store import lookups
from kbfs.store.calls import Database
from kbfs.store.writer import Writer

Way = Literal["keep", "merge", "apply"]
Subject = Literal["proposal", "hold", "conflict"]
_KEEPS: dict[Way, resolving.Keep] = {"keep": "stored", "merge": "merged", "apply": "refused"}


class Choice(NamedTuple):
    """One thing to settle. It is left open unless it still stands as it was `seen`."""

    kind: Subject
    id: int
    # A proposal's fingerprint. For a conflict, "ID VERSION" of its document, or "" if it has none.
    seen: str | None = None


@dataclass
class Settled:
    """What came of each choice. After an outage, those that were not tried are in neither part."""

    run: str | None = None  # by which all of it can be undone
    done: dict[Choice, list[int]] = field(default_factory=dict)  # with the conflicts that it opened
    left: dict[Choice, KbfsError] = field(default_factory=dict)


async def settle(
    database: Database, way: Way, choices: Sequence[Choice], *, reason: str | None = None
) -> Settled:
    """Decides each of the choices in one way, all in one run. One that fails stays open.

    "keep" keeps what is stored, "merge" merges conflicts, and "apply" makes the refused, held and
    proposed changes, but never an attempt that is `overtaken`. The agents of the proposals are
    told the `reason`.
    """
    checks.choice(way, "way", get_args(Way))
    reason, settled, decider = deciding.checked_reason(reason), Settled(), author()
    found: dict[Choice, Conflict | Hold | Proposal] = {}
    for choice in sorted({*map(_checked, choices)}, key=_turn):
        try:
            found[choice] = await _find(database, choice)
        except Unavailable:
            raise
        except KbfsError as error:
            settled.left[choice] = error
    name, label = _signature(way, found, decider)
    with authored_by(name):
        async with command_in(database, (each.base for each in found.values()), label) as writers:
            for choice, about in found.items():
                writer = writers[about.base]
                try:
                    settled.done[choice] = await _settle(writer, way, choice, decider, reason)
                    settled.run = writer.run
                except KbfsError as error:
                    settled.left[choice] = error
                    if isinstance(error, Unavailable):
                        break
    return settled


def _checked(choice: Choice) -> Choice:
    if not isinstance(choice, Choice):
        raise checks.wrong_type("choices", "a list of kbfs.Choice", choice)
    kind = checks.choice(choice.kind, "kind", get_args(Subject))
    return Choice(kind, checks.serial(choice.id), checks.optional_text(choice.seen, "seen"))


def _turn(choice: Choice) -> tuple[int, int]:
    """A run's later proposals build on its first. Of conflicts, the newest has the best claim."""
    kind, id, _ = choice
    return get_args(Subject).index(kind), -id if kind == "conflict" else id


async def _find(database: Database, choice: Choice) -> Conflict | Hold | Proposal:
    if choice.kind == "conflict":
        return await lookups.conflict(database, choice.id)
    if choice.kind == "hold":
        return await holds.undecided(database, choice.id)
    return await deciding.undecided(database, choice.id)


def _signature(
    way: Way, found: Mapping[Choice, Conflict | Hold | Proposal], decider: str
) -> tuple[str, str]:
    """The run's author and its label. Proposals of one agent land under its name, as one does."""
    agents = {each.agent if isinstance(each, Proposal) else None for each in found.values()}
    if way == "apply" and len(agents) == 1 and None not in agents:
        ids = resolving.listed([choice.id for choice in found])
        return f"{agents.pop()} (approved by {decider})", f"proposals approve {ids}"
    return decider, f"settle {way}"


async def _settle(
    writer: Writer, way: Way, choice: Choice, decider: str, reason: str | None
) -> list[int]:
    about = await _find(writer.database, choice)  # anew, as an earlier choice may have closed it
    if isinstance(about, Conflict):
        await _resolve(writer, way, about, choice.seen)
    elif way == "merge":
        raise Invalid("Only a conflict can be merged.")
    elif isinstance(about, Hold):
        if way == "apply":
            return (await holds.confirm_in(writer, about)).conflicts
        await holds.dismiss_in(writer, about)
    elif way == "apply":
        verdict = deciding.Approving(decider, choice.seen, reason)
        return (await deciding.approve_in(writer, about, verdict)).conflicts
    else:
        await deciding.reject_in(writer, about, decider, reason)
    return []


async def _resolve(writer: Writer, way: Way, conflict: Conflict, seen: str | None) -> None:
    expect = None
    if conflict.is_open and seen is not None:
        entry = await document_of(writer.database, conflict)
        if seen != (f"{entry.id} {entry.version}" if entry else ""):
            raise Refused(f"{conflict.ref} has changed since it was shown.", conflict.id)
        expect = entry.version if entry else 0
    if conflict.is_open and way == "apply" and await overtaken(writer.database, [conflict.id]):
        raise Refused(f"{conflict.ref} has a later attempt now; decide this alone.", conflict.id)
    await resolving.resolve_in(writer, conflict, _KEEPS[way], expect=expect)
