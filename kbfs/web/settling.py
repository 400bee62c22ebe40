"""Settles several decisions at once. A first page shows what that would change. Its form names
what it showed of each, so whatever has changed since is left open."""

from collections.abc import Sequence
from math import inf
from typing import Any, Literal, NamedTuple, cast

from starlette.responses import Response

from kbfs import Choice, Conflict, Hold, Invalid, Proposal, Settled
from kbfs.model.phrases import count
from kbfs.web import conflicts, decisions, proposals, urls
from kbfs.web.compare import Comparison
from kbfs.web.visit import Said, Visit, not_done, some

Way = Literal["keep", "merge", "apply"]

_WAYS: dict[str, Way] = {"keep": "keep", "merge": "merge", "apply": "apply"}
_MOST_KEPT = 900  # at once, as a form has 1,000 fields at most
_MOST_CHANGED = 50  # at once, as each comes with its differences
_MOST_PROPOSED = 20  # changes of one proposal


class _Step(NamedTuple):
    """What settling would do about one decision."""

    kind: str
    about: Conflict | Hold | Proposal
    seen: str = ""  # the version or the fingerprint that is shown
    why_not: str = ""
    comparison: Comparison | None = None
    changes: Sequence[tuple[Any, proposals.Diff]] = ()


def way_of(visit: Visit) -> Way:
    if way := _WAYS.get(visit.text("way")):
        return way
    raise Invalid("The form does not say what to do; go back, and reload the page.")


def choice_of(item: object) -> Choice:
    """Reads a ticked box, whose value is KIND:ID:SEEN."""
    kind, id, seen, *_ = [*str(item).split(":", 2), "", ""]
    if kind not in ("conflict", "hold", "proposal") or not id.isdecimal() or len(id) > 18:
        raise Invalid("The form names no decision; go back, and reload the page.")
    return Choice(cast(Any, kind), int(id), seen)


async def _chosen(visit: Visit, most: int) -> tuple[list[Conflict | Hold | Proposal], bool]:
    """Those that are ticked, or else all that match the filters; and whether there are more."""
    store, found = visit.decidable, list[Conflict | Hold | Proposal]()
    if visit.text("every"):
        waiting = await decisions.matching(visit, limit=most + 1)
        found += [*waiting.proposals, *waiting.holds, *waiting.conflicts.items]
    else:
        ticked = [*dict.fromkeys(visit.request.query_params.getlist("item"))]
        for kind, id, _ in map(choice_of, ticked[: most + 1]):
            find = {"conflict": store.conflict, "hold": store.hold}.get(kind, store.proposal)
            found.append(await find(id))  # type: ignore[arg-type]
    return found[:most], len(found) > most


async def preview(visit: Visit) -> Response:
    way, back = way_of(visit), urls.with_query("/decisions", **decisions.filters(visit))
    chosen, has_more = await _chosen(visit, _MOST_KEPT if way == "keep" else _MOST_CHANGED)
    if not chosen:
        return visit.go(back, Said("Nothing is ticked.", is_refusal=True))
    steps, changed = [], set[tuple[str, str]]()
    ids = [each.id for each in chosen if isinstance(each, Conflict) and way == "apply"]
    overtaken = await visit.store.overtaken(ids)
    for each in sorted(chosen, key=lambda each: -each.id if isinstance(each, Conflict) else -inf):
        step = await _step(visit, each, way)
        if isinstance(each, Conflict) and way != "keep" and not step.why_not:
            if each.id in overtaken:
                step = _Step("conflict", each, why_not="the document has a later attempt now")
            elif (document := (each.base, each.node or each.path)) in changed:
                why_not = "a later conflict in this list changes the same document first"
                step = _Step("conflict", each, why_not=why_not)
            else:
                changed.add(document)
        steps.append(step)
    return await visit.page(
        "settle",
        base=None,
        way=way,
        steps=[step for step in steps if not step.why_not],
        left=[step for step in steps if step.why_not],
        has_more=has_more,
        filters=decisions.filters(visit),
        back=back,
    )


async def _step(visit: Visit, about: Conflict | Hold | Proposal, way: Way) -> _Step:
    step = _Step(decisions.kind_of(about), about)
    if about.state not in ("open", "overwrote"):
        return step._replace(why_not="it is closed already")
    if way == "keep" and isinstance(about, Conflict):
        return step._replace(seen=conflicts.seen_of(await visit.store.conflict_document(about.id)))
    if way == "keep":
        return step
    if isinstance(about, Conflict):
        return _conflict_step(step, await conflicts.sides_of(visit, about.id), way)
    if way == "merge":
        return step._replace(why_not="only a conflict can be merged")
    if isinstance(about, Hold):
        return step
    details = await visit.decidable.proposal_details(about.id, diffs=slice(_MOST_PROPOSED))
    if details.would_empty or len(details.changes) > _MOST_PROPOSED:
        why = "would leave the base empty" if details.would_empty else "is too large to show here"
        return step._replace(why_not=f"it {why}")
    changes = [(each, proposals.shown(each)) for each in details.changes]
    if any(diff.is_cut or diff.is_hidden for _, diff in changes):
        return step._replace(why_not="not all of it can be shown here")
    return step._replace(seen=details.fingerprint, changes=changes)


def _conflict_step(step: _Step, sides: conflicts.Sides, way: Way) -> _Step:
    if sides.is_cut:
        return step._replace(why_not="its refused text may be cut short")
    if way == "merge" and not sides.may_merge:
        return step._replace(why_not="its two sides do not merge")
    if way == "apply" and sides.conflict.state == "overwrote":
        return step._replace(why_not="its change was made already")
    comparison = sides.preview if way == "merge" else sides.comparison
    if comparison and comparison.groups and comparison.note:
        return step._replace(why_not="not all of it can be shown here")
    return step._replace(seen=conflicts.seen_of(sides.entry), comparison=comparison)


async def settle(visit: Visit) -> Response:
    choices, reason = [*map(choice_of, visit.form.getlist("item"))], visit.text("reason").strip()
    settled = await visit.decidable.settle(way_of(visit), choices, reason=reason)
    said = told(settled, choices, f"Settled {count(len(settled.done), 'decision')}.")
    return visit.go(urls.with_query("/decisions", **decisions.filters(visit)), said)


def told(settled: Settled, choices: Sequence[Choice], words: str) -> Said:
    """Adds to `words` what the person should know besides."""
    details = [
        f"{each.kind.capitalize()} {each.id}: {not_done(error, 'It was left.')}"
        for each, error in settled.left.items()
    ]
    if untried := len({*choices}) - len(settled.done) - len(settled.left):
        details.insert(0, f"Another {untried:,} were not tried.")
    details += [
        f"{each.kind.capitalize()} {each.id} opened {count(len(opened), 'conflict')}."
        for each, opened in settled.done.items()
        if opened
    ]
    link = ("See the run", f"/runs/{settled.run}") if settled.run else None
    return Said(words, some(details), link, is_refusal=not settled.done)
