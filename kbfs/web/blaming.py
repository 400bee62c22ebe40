"""A document's lines, beside who wrote them."""

import itertools

from starlette.responses import Response

from kbfs.model.phrases import shortened
from kbfs.web.visit import Visit

_LINES = 500  # on a page
_LONGEST_LINE = 2000  # bytes


async def blame(visit: Visit) -> Response:
    """Later pages name the version, so that a save meanwhile does not shift their lines."""
    entry = await visit.store.stat(visit.ref)
    version, after = visit.number("version") or entry.version, visit.number("after") or 0
    found = await visit.store.blame(visit.ref, version=version, start=after + 1, limit=_LINES + 1)
    lines = [
        each._replace(text=shortened(each.text.rstrip("\r\n"), _LONGEST_LINE))
        for each in found[:_LINES]
    ]
    return await visit.page(
        "blame",
        entry=entry,
        version=version,
        stretches=[[*each] for _, each in itertools.groupby(lines, lambda line: line.version)],
        next=after + _LINES if len(found) > _LINES else None,
    )
