"""Tells a model who wrote some lines of a document."""

from kbfs.frontends.tools import pages
from kbfs.frontends.tools.reading import Found
from kbfs.history.blame import BlamedLine, blame_node
from kbfs.model.errors import Invalid
from kbfs.model.phrases import printable, shortened
from kbfs.run import paths

_MOST_LINES = 2000
_LONGEST_LINE = 400  # bytes


async def blamed(found: Found, version: int, start: int, limit: int, room: int) -> str:
    """One page of numbered lines, each run of them under its writer. The lines may be shortened, so
    none counts as shown."""
    workspace, ref, node = found
    if not limit:
        raise Invalid("limit is 0, which shows nothing; raise it.")
    if version:
        node = await paths.find_version_in_run(workspace, ref, version)
    limit = min(limit, _MOST_LINES)
    lines = await blame_node(workspace.reader, ref, node, start, limit + 1)
    if not lines:
        return f"{printable(str(ref))} has no line {start}."
    rows, above = [], ""
    for each in lines[:limit]:
        heading = f"[{printable(_writer(each))}]\n"
        text = shortened(each.text, _LONGEST_LINE)
        rows.append(f"{heading * (heading != above)}{each.line:6}\t{text}")
        above = heading
    page, _ = pages.fitting(rows, room)
    more = f"[There are more; go on with line={start + len(page)}.]"
    return "\n".join(page + [more] * (len(page) < len(lines)))


def _writer(line: BlamedLine) -> str:
    if line.version is None:
        return "Proposed by this run" if line.run else "The history no longer tells who wrote this"
    approved = f", approved by {line.approver}" if line.approver else ""
    return (
        f"Version {line.version} by {line.author or 'an unknown writer'}{approved}, "
        f"{line.at:%Y-%m-%d %H:%M:%S} UTC, run {line.run}"
    )
