"""A proposal: its diff, and the decision."""

from typing import NamedTuple

from starlette.responses import Response

from kbfs import Blocked, Invalid, Refused
from kbfs.core.wording import count
from kbfs.web.visit import Said, Visit, status_of

_WITH_DIFFS = 50  # changes on one page
_WITH_TICKS = 900  # a form has 1,000 fields at most
_MOST_LINES = 1000
_LONGEST_LINE = 2000
_LINES = {"+": "right", "-": "left", "@": "gap", " ": "same"}


class Diff(NamedTuple):
    """One change's diff, as the page shows it."""

    lines: list[tuple[str, str]]  # each with its class
    note: str


async def proposal(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    start = visit.number("after") or 0
    window = slice(start, start + _WITH_DIFFS)
    details = await visit.store.proposal_details(visit.id, diffs=window)
    is_open, changes = details.proposal.state == "open", details.changes
    landed = details.proposal.decided_by
    may_decide = is_open and visit.rights.may("owner", details.proposal.base)
    has_ticks = may_decide and len(changes) <= _WITH_TICKS
    return await visit.page(
        "proposal",
        status,
        error=error,
        base=details.proposal.base,
        details=details,
        undo=await visit.store.undone_by(landed) if landed else None,
        has_ticks=has_ticks,
        # A decision that was refused comes back with the ticks that it had.
        ticked=visit.form.getlist("id") if visit.text("has_ticks") else None,
        changes=changes if has_ticks else changes[window],
        diffs={each.id: shown(each.diff) for each in changes[window] if each.diff},
        page_size=_WITH_DIFFS,
        next=None if has_ticks or window.stop >= len(changes) else str(window.stop),
    )


def shown(diff: str) -> Diff:
    """What comes before the first hunk is a note: a new mode, or why there is no diff."""
    head, at, body = diff.partition("\n@@")
    rows = (at + body).split("\n")[1:-1]
    notes = [row for row in head.split("\n") if row.startswith(("No diff", "old mode", "new mode"))]
    if len(rows) > _MOST_LINES or any(len(row) > _LONGEST_LINE for row in rows):
        notes.append("This diff is cut short. `kbfs proposals show` prints all of it.")
    lines = [
        (
            _LINES.get(row[0], "gap"),
            (row[1:] if row[0] in "+- " else row)[:_LONGEST_LINE].rstrip("\r"),
        )
        for row in rows[:_MOST_LINES]
    ]
    return Diff(lines, " · ".join(notes))


async def approve(visit: Visit) -> Response:
    if not (expect := visit.text("expect")):
        raise Invalid("The form does not say what was shown; go back, and reload the page.")
    ids = [*map(str, visit.form.getlist("id"))] if visit.text("has_ticks") else None
    try:
        done = await visit.store.approve(
            visit.id, ids=ids, expect=expect, force=bool(visit.text("force"))
        )
    except (Refused, Invalid, Blocked) as error:
        return await proposal(visit, status_of(error), f"Nothing was changed. {error.cause}")
    details = [
        f"{count(number, noun)} {what}."
        for number, noun, what in (
            (done.left_out, "change", "dropped"),
            (len(done.conflicts), "conflict", "opened, where others had changed the same"),
        )
        if number
    ]
    link = "See it, or undo it", f"/runs/{done.run}"
    return visit.go(
        "/decisions", Said(f"Applied {count(done.applied, 'change')}.", (*details,), link)
    )


async def reject(visit: Visit) -> Response:
    found = await visit.store.reject(visit.id, visit.text("reason").strip())
    return visit.go("/decisions", f"Rejected the proposal of {found.agent}. Nothing was changed.")
