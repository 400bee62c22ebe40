"""A proposal: its diff, and the decision."""

from typing import NamedTuple

from starlette.responses import Response

from kbfs import Blocked, Invalid, ProposedChange, Refused
from kbfs.model.phrases import count
from kbfs.web.downloads import download
from kbfs.web.undoing import progress_of
from kbfs.web.visit import Said, Visit, status_of

_ON_ONE_PAGE = 900  # changes, as a form has 1,000 fields at most
_ON_A_PAGE = 50  # changes of a proposal that has more than that
# Of one diff, until the person asks for every line:
_MOST_LINES = 1000
_LONGEST_LINE = 2000
_LINES = {"+": "right", "-": "left", "@": "gap", " ": "same"}


class Diff(NamedTuple):
    """One change's diff, as the page shows it."""

    lines: list[tuple[str, str]]  # each with its class
    note: str
    is_cut: bool = False  # the rest is shown when the person asks for it
    is_hidden: bool = False  # it brings content that the page cannot show


async def proposal(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    """An owner gets to other pages of it by sending its form, so that the ticks go along."""
    start, is_whole = visit.number("after") or 0, bool(visit.text("whole"))
    is_paged = (await visit.store.proposal(visit.id)).changes > _ON_ONE_PAGE
    window = slice(start, start + _ON_A_PAGE) if is_paged else slice(None)
    details = await visit.store.proposal_details(visit.id, diffs=window)
    is_open, changes = details.proposal.state == "open", details.changes
    landed = details.proposal.decided_by
    may_decide = is_open and visit.rights.may("owner", details.proposal.base)
    diffs = {each.id: shown(each, is_whole=is_whole) for each in changes[window]}
    return await visit.page(
        "proposal",
        status,
        error=error,
        base=details.proposal.base,
        details=details,
        progress=await progress_of(visit, landed) if landed else None,
        has_ticks=may_decide,
        ticks=_ticks(visit),
        is_paged=start > 0,
        has_pages=is_paged,
        is_whole=is_whole,
        is_cut=any(each.is_cut for each in diffs.values()),
        start=start,
        reason=visit.text("reason"),
        is_sent=visit.request.method == "POST",
        changes=changes[window],
        diffs=diffs,
        next=str(window.stop) if is_paged and window.stop < len(changes) else None,
    )


def _ticks(visit: Visit) -> dict[str, bool]:
    """By id, whether each change that the person has had before them is ticked."""
    ticks = {each[1:]: each[0] == "+" for each in visit.text("ticks").split()}
    ticks |= dict.fromkeys(visit.text("listed").split(), False)
    return ticks | dict.fromkeys(map(str, visit.form.getlist("id")), True)


async def _chosen(visit: Visit) -> list[str] | None:
    """Changes on pages that the person has not opened count as ticked."""
    if not visit.text("has_ticks"):
        return None
    if not visit.text("has_pages"):
        return [*map(str, visit.form.getlist("id"))]
    ticks, details = _ticks(visit), await visit.store.proposal_details(visit.id, diffs=slice(0))
    return [each.id for each in details.changes if ticks.get(each.id, True)]


def shown(change: ProposedChange, *, is_whole: bool = False) -> Diff:
    """What comes before the first hunk is a note: a new mode, or why there is no diff."""
    head, at, body = (change.diff or "").partition("\n@@")
    rows = (at + body).split("\n")[1:-1]
    notes = [row for row in head.split("\n") if row.startswith(("No diff", "old mode", "new mode"))]
    is_hidden = change.action != "delete" and any(note.startswith("No diff") for note in notes)
    short = rows if is_whole else [row[:_LONGEST_LINE] for row in rows[:_MOST_LINES]]
    if is_cut := short != rows:
        notes.append("This diff is cut short.")
    lines = [
        (_LINES.get(row[0], "gap"), (row[1:] if row[0] in "+- " else row).rstrip("\r"))
        for row in short
    ]
    return Diff(lines, " · ".join(notes), is_cut, is_hidden)


async def archive(visit: Visit) -> Response:
    return download(await visit.store.archive_proposal(visit.id), f"proposal-{visit.id}.tar")


async def approve(visit: Visit) -> Response:
    if not (expect := visit.text("expect")):
        raise Invalid("The form does not say what was shown; go back, and reload the page.")
    ids, reason = await _chosen(visit), visit.text("reason").strip()
    try:
        done = await visit.store.approve(
            visit.id, ids=ids, expect=expect, force=bool(visit.text("force")), reason=reason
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
    if not done.applied:
        return visit.go("/decisions", Said("Nothing landed.", (*details,), is_refusal=True))
    return visit.go(
        "/decisions", Said(f"Applied {count(done.applied, 'change')}.", (*details,), link)
    )


async def reject(visit: Visit) -> Response:
    found = await visit.store.reject(visit.id, visit.text("reason").strip())
    return visit.go("/decisions", f"Rejected the proposal of {found.agent}. Nothing was changed.")
