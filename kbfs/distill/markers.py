"""Finds the two comments between which the distilled lines stand in the target."""

import re

from markdown_it import MarkdownIt

from kbfs.model.errors import KbfsError

BEGIN = "<!-- kbfs distill: begin -->"
END = "<!-- kbfs distill: end -->"
_MARKER = re.compile(r"\s*<!-+\s*/?kbfs\W*distill", re.IGNORECASE)
# No marker's row is in a block quote, and the rules left out here are not linear.
_PARSER = MarkdownIt("commonmark").disable(["inline", "text_join", "blockquote", "reference"])


def find_markers(rows: list[str], name: str) -> tuple[int, int] | None:
    """The indexes of their rows, if there are any. A marker in a code fence is only an example."""
    candidates = [index for index, row in enumerate(rows) if _MARKER.match(row)]
    if not candidates:
        return None
    fenced = _fenced(rows[: candidates[-1] + 1])
    found: list[int] = []
    for index in candidates:
        # A fence that somebody left open within the block must not hide the block's end.
        if index in fenced and len(found) != 1:
            continue
        place, marker = f"{name}:{index + 1}", rows[index].strip()
        if marker not in (BEGIN, END):
            raise KbfsError(f"{place} has a damaged marker; make the line {BEGIN} or {END}.")
        if marker == END and not found:
            raise KbfsError(f"{place} has an end marker with no beginning; put {BEGIN} above it.")
        if len(found) == 2 or (marker == BEGIN and found):
            raise KbfsError(f"{place} repeats a marker; leave one {BEGIN} and one {END}.")
        found.append(index)
    if not found:
        # It could be the real block. Starting another would leave its denied terms in place.
        raise KbfsError(
            f"{name}:{candidates[0] + 1} has a marker inside a code fence; close the fence above "
            f"it. If it is an example, put {BEGIN} and {END} on two lines outside it as well."
        )
    if len(found) == 1:
        raise KbfsError(
            f"{name}:{found[0] + 1} has a marker that is never closed; put {END} on a line of its "
            "own after the distilled lines."
        )
    return found[0], found[1]


def _fenced(rows: list[str]) -> set[int]:
    fences = (each.map for each in _PARSER.parse("".join(rows)) if each.type == "fence")
    return {index for span in fences if span for index in range(*span)}
