"""Settles several decisions at once. A first page shows what that would change. Its form names
what it showed of each, so whatever has changed since is left open."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from starlette.responses import Response

from kbfs import Conflict, Hold, Invalid, KbfsError, Proposal, Refused, Unavailable
from kbfs.model.wording import count
from kbfs.web import conflicts, decisions, proposals, urls
from kbfs.web.compare import Comparison
from kbfs.web.visit import Said, Visit, some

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


def _way(visit: Visit) -> Way:
    if way := _WAYS.get(visit.text("way")):
        return way
    raise Invalid("The form does not say what to do; go back, and reload the page.")


def _parts(item: object) -> tuple[str, int, str]:
    kind, id, seen, *_ = [*str(item).split(":", 2), "", ""]
    if kind not in ("conflict", "hold", "proposal") or not id.isdecimal() or len(id) > 18:
        raise Invalid("The form names no decision; go back, and reload the page.")
    return kind, int(id), seen


async def _chosen(visit: Visit, most: int) -> tuple[list[Conflict | Hold | Proposal], bool]:
    """Those that are ticked, or else all that match the filters; and whether there are more."""
    store, found = visit.decidable, list[Conflict | Hold | Proposal]()
    if visit.text("every"):
        waiting = await decisions.matching(visit, limit=most + 1)
        found += [*waiting.proposals, *waiting.holds, *waiting.conflicts.items]
    else:
        ticked = [*dict.fromkeys(visit.request.query_params.getlist("item"))]
        for kind, id, _ in map(_parts, ticked[: most + 1]):
            find = {"conflict": store.conflict, "hold": store.hold}.get(kind, store.proposal)
            found.append(await find(id))  # type: ignore[arg-type]
    return found[:most], len(found) > most


async def preview(visit: Visit) -> Response:
    way, back = _way(visit), urls.with_query("/decisions", **decisions.filters(visit))
    chosen, has_more = await _chosen(visit, _MOST_KEPT if way == "keep" else _MOST_CHANGED)
    if not chosen:
        return visit.go(back, Said("Nothing is ticked.", is_refusal=True))
    steps, changed = [], set[tuple[str, str]]()
    for each in chosen:
        step = await _step(visit, each, way)
        if isinstance(each, Conflict) and way != "keep" and not step.why_not:
            if (document := (each.base, each.node or each.path)) in changed:
                why_not = "another conflict in this list changes the same document first"
                step = _Step("conflict", each, why_not=why_not)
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
    step = _Step(type(about).__name__.lower(), about)
    if about.state not in ("open", "overwrote"):
        return step._replace(why_not="it is closed already")
    if way == "keep" and isinstance(about, Conflict):
        return step._replace(seen=conflicts.seen_of(await conflicts.document_of(visit, about)))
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
    way, done, left = _way(visit), 0, []
    for kind, id, seen in [*map(_parts, visit.form.getlist("item"))]:
        try:
            left += await _settle(visit, kind, id, seen, way)
            done += 1
        except KbfsError as error:
            left.append(f"{kind.capitalize()} {id} was left: {error.cause}")
            if isinstance(error, Unavailable):
                left.append("Those after it were not tried.")
                break
    said = Said(f"Settled {count(done, 'decision')}.", some(left), is_refusal=not done)
    return visit.go(urls.with_query("/decisions", **decisions.filters(visit)), said)


async def _settle(visit: Visit, kind: str, id: int, seen: str, way: Way) -> list[str]:
    """Gives what the person should know besides."""
    store, opened = visit.decidable, list[int]()
    if kind == "conflict":
        await _resolve(visit, await store.conflict(id), seen, way)
    elif way == "keep":
        await (store.dismiss_hold(id) if kind == "hold" else store.reject(id))
    elif way == "merge":
        raise Invalid("Only a conflict can be merged.")
    elif kind == "hold":
        opened = (await store.confirm_hold(id)).conflicts
    else:
        opened = (await store.approve(id, expect=seen)).conflicts
    return [f"{kind.capitalize()} {id} opened {count(len(opened), 'conflict')}."] * bool(opened)


async def _resolve(visit: Visit, found: Conflict, seen: str, way: Way) -> None:
    entry = await conflicts.document_of(visit, found)
    if found.is_open and conflicts.seen_of(entry) != seen:
        raise Refused(f"{found.ref} has changed since it was shown.")
    if way == "keep":
        # One decision closes the repeats of the same refused save too.
        if found.is_open or await conflicts.kept(visit, found) != "stored":
            await visit.decidable.resolve(found.id, "stored")
        return
    keep: Literal["merged", "refused"] = "merged" if way == "merge" else "refused"
    await visit.decidable.resolve(found.id, keep, expect=entry.version if entry else 0)
