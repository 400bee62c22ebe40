"""Applies a filter to a ranked search, before its limit.

The store knows neither globs nor front matter. So it is asked for more documents than are wanted,
and for many more again while too few of them pass. Paths are judged first. Then the starts of the
remaining documents are read, the best first, until enough have passed.
"""

import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import trio

from kbfs.model.nodes import Content, Place
from kbfs.search.filters import Filter
from kbfs.store.area import Area
from kbfs.store.contents import Stored
from kbfs.store.messages import Ranking, Scored
from kbfs.store.source import Source
from kbfs.text import front_matter

T = TypeVar("T")

_FIRST_GUESS = 4  # times as many as are wanted
_GROWTH = 16
_READ_AT_ONCE = 64


async def narrowed(
    area: Area, only: Filter, limit: int, ask: Callable[[int], Awaitable[Ranking]]
) -> Ranking:
    """What `ask(limit)` would give if the base had only the documents that pass, but for the
    scores, which stay those of the whole base."""
    if not any(only):
        return await ask(limit)
    asked, verdicts = limit * _FIRST_GUESS, dict[Place, bool]()
    while True:
        ranking = await ask(asked)
        rows = await _by_path(area, only, ranking.documents)
        # The store gives every candidate for an exact part, and cuts off only the others.
        exact = await _by_head(area, only, [r for r in rows if r.bonuses], len(rows), verdicts)
        others = await _by_head(area, only, [r for r in rows if not r.bonuses], limit, verdicts)
        is_all = sum(not row.bonuses for row in ranking.documents) < asked
        if is_all or len(others) >= limit:
            passed = {_place(row) for row in (*exact, *others)}
            return ranking._replace(documents=[row for row in rows if _place(row) in passed])
        asked *= _GROWTH


async def _by_path(area: Area, only: Filter, rows: list[Scored]) -> list[Scored]:
    if not (only.include or only.exclude):
        return rows
    folders = await area.some_folders(row.parent for row in rows)
    inside = [row for row in rows if row.parent in folders]
    return await _kept(inside, [folders[row.parent] + row.name for row in inside], only.admits_path)


async def _by_head(
    area: Area, only: Filter, rows: list[Scored], enough: int, verdicts: dict[Place, bool]
) -> list[Scored]:
    """The first rows that pass. `verdicts` spares reading again what an earlier round has."""
    if not only.where:
        return rows[:enough]
    passed: list[Scored] = []
    for start in range(0, len(rows), _READ_AT_ONCE):
        batch = rows[start : start + _READ_AT_ONCE]
        unread = [row for row in batch if _place(row) not in verdicts]
        heads = await _heads(area, [source_of(area, row) for row in unread])
        verdicts |= dict.fromkeys(map(_place, unread), False)
        verdicts |= dict.fromkeys(map(_place, await _kept(unread, heads, only.admits_head)), True)
        passed += [row for row in batch if verdicts[_place(row)]]
        if len(passed) >= enough:
            break
    return passed


async def _heads(area: Area, sources: Sequence[Source]) -> list[bytes]:
    stored = (each.content for each in sources if isinstance(each, Stored))
    await area.contents.fetch(content for content in stored if content.is_chunk)
    return [await each.read(0, front_matter.LONGEST) for each in sources]


async def _kept(
    rows: list[Scored], facts: Sequence[T], admits: Callable[[T], bool]
) -> list[Scored]:
    """It judges in a thread, so that a long list holds up no other request of the process."""
    return await trio.to_thread.run_sync(lambda: [*itertools.compress(rows, map(admits, facts))])


def _place(row: Scored) -> Place:
    return Place(row.parent, row.name)


def source_of(area: Area, row: Scored) -> Source:
    if (own := area.own.get(_place(row))) is not None:
        return own
    assert row.hash, "only the run's own documents have no stored content"
    return area.contents.source(Content(row.hash, row.size))
