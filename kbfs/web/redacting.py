"""Taking a term out of a base for good, after a dry run.

The term travels only in the bodies of forms, and of pages that are not stored. So each step answers
its form at once, an error too, and no finding links to its path, which may have the term.
"""

from starlette.responses import Response

from kbfs import KbfsError, Redacted
from kbfs.web import fields
from kbfs.web.visit import Visit, cause_of, not_done, status_of

_MOST_LISTED = 200
_CUT_OFF = "It may have been done in part. The base is whole, and another redaction does the rest."


def _terms(visit: Visit) -> list[str]:
    """An address is never read for them, so that nobody comes to put them there."""
    return fields.lines(str(visit.form.get("terms", "")))


async def form(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    if not error:
        await visit.store.base(visit.base)
    return await visit.page("redact", status, error=error, terms=_terms(visit))


async def redact(visit: Visit) -> Response:
    if visit.text("back"):
        return await form(visit)
    is_meant = bool(visit.form.get("sure"))
    try:
        done = await visit.decidable.redact(visit.base, _terms(visit), dry_run=not is_meant)
    except KbfsError as error:
        words = f"{cause_of(error)} {_CUT_OFF}" if is_meant else not_done(error)
        return await form(visit, status_of(error), words)
    response = await _report(visit, done)
    if is_meant:  # the browser may have kept an editor or a proposal with the term
        response.headers["clear-site-data"] = '"cache"'
    return response


async def _report(visit: Visit, done: Redacted) -> Response:
    left = {*done.left}
    return await visit.page(
        "redaction",
        200 if done.dry_run else 201,
        done=done,
        taken=[each for each in done.found if each not in left],
        terms=_terms(visit) if done.dry_run else [],
        most=_MOST_LISTED,
    )
