"""Decides from which versions each version of a document took its lines.

Most were made from the one before. An undo, a restore or a merge also brings back lines of an older
one, as a merge in git has a second parent. Those lines stay their first writer's.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kbfs.model.records import Authored
from kbfs.text.merge import is_too_large


class Ancestry(NamedTuple):
    """Where a version's lines are looked for."""

    parents: list[int]  # indexes of earlier versions, in the order in which they are asked
    is_whole: bool  # no parent is lost, so a line that none has is the version's own


def ancestry(versions: Sequence[Authored], index: int) -> Ancestry:
    """`versions` are those that are kept, oldest first."""
    this, first = versions[index], index
    # One open file may have stored half a text on its way, which must not count as a deletion.
    while first and this.handle and _writer(versions[first - 1]) == _writer(this):
        first -= 1
    sources = _sources(versions, index)
    for source in sources.parents:
        if versions[source].content == this.content:
            return Ancestry([source], True)
    parents = [*dict.fromkeys([first - 1] * bool(first) + sources.parents)]
    usable = [each for each in parents if not is_too_large(versions[each].content.size)]
    return Ancestry(usable, _follows(versions, first) and sources.is_whole and usable == parents)


def proposed_from(versions: Sequence[Authored], version: int, start: int) -> Ancestry:
    """The parents of a text that a run under review has yet to get approved. It was made from the
    version at the revision `start`, or from a later one below its own number."""
    at_start = max((n for n, each in enumerate(versions) if each.revision <= start), default=0)
    since = [n for n in range(at_start, len(versions)) if versions[n].version < version]
    usable = [each for each in since if not is_too_large(versions[each].content.size)]
    return Ancestry(usable, usable == since)


def _writer(version: Authored) -> tuple[str, int | None]:
    return version.run, version.handle


def _follows(versions: Sequence[Authored], index: int) -> bool:
    """Whether the version before this one is kept, or there never was one."""
    return versions[index].version == (versions[index - 1].version if index else 0) + 1


def _sources(versions: Sequence[Authored], index: int) -> Ancestry:
    """The older versions whose lines this one brings back, the newest first."""
    this, earlier = versions[index], range(index - 1, -1, -1)
    has_gaps = this.version != index + 1
    if this.restores:
        same = next(([n] for n in earlier if versions[n].content == this.content), [])
        return Ancestry(same, bool(same) or not has_gaps)
    if this.undoes:
        theirs = {n for n in earlier if versions[n].run == this.undoes}
        starts = [n for n in earlier if n in theirs and n - 1 not in theirs]
        is_whole = all(_follows(versions, n) for n in starts) and (bool(starts) or not has_gaps)
        return Ancestry([n - 1 for n in starts if n], is_whole)
    if this.winner:
        won = [n for n in earlier if versions[n].version == this.winner]
        return Ancestry(won, bool(won))
    return Ancestry([], True)
