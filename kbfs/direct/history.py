"""log, runs show, diff and trash."""

import itertools
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import trio

from kbfs.core import diffs
from kbfs.core.errors import Unknown
from kbfs.core.history import Effect, Event, effects
from kbfs.core.names import Ref
from kbfs.core.nodes import Node
from kbfs.core.records import RunInfo, Version
from kbfs.core.trash import Trashed, is_within
from kbfs.direct import paths
from kbfs.store import history
from kbfs.store.contents import Contents
from kbfs.store.database import Database
from kbfs.store.reader import Reader

_PAGE = 2000
_POLL_INTERVAL = 0.2


async def log(database: Database, ref: Ref) -> list[tuple[Version, str]]:
    """Oldest first, each with its path at the time. Of the versions that one open file made in a
    row, the last stands for all."""
    reader = await Reader.open(database, ref.base)
    node = await paths.find_even_in_trash(reader, ref)
    versions = await reader.versions(node.id)
    events = await history.events(reader, node=node.id)
    written_at = {event.after.version: event.path for event in reversed(events)}
    groups = itertools.groupby(versions, lambda each: each.handle or -each.version)
    last = (list(group)[-1] for _, group in groups)
    return [(each, written_at.get(each.version, ref.path)) for each in last]


async def feed(
    database: Database,
    base: str,
    on_event: Callable[[Event, bool], None],
    *,
    since: int | None = None,
    follow: bool = False,
) -> None:
    """Every event after the revision `since`, with whether it is the last of its revision."""
    reader = await Reader.open(database, base)
    paths.check_revision(reader, since or 0)
    after, checked = (since or 0, history.LAST_ID), since
    while True:
        # One more than is told, to know whether a revision goes on.
        page = await history.events(reader, since=checked, after=after, limit=_PAGE + 1)
        for event, following in itertools.zip_longest(page[:_PAGE], page[1 : _PAGE + 1]):
            is_last = following is None or following.revision > event.revision
            on_event(event, is_last)
            after = event.revision, event.after.id
            checked = None if checked is None else event.revision - (not is_last)
        if len(page) <= _PAGE:
            if not follow:
                return
            checked = max(after[0], reader.base.revision)
            await trio.sleep(_POLL_INTERVAL)


async def effects_of(reader: Reader, run: RunInfo, *, whole: bool = True) -> list[Effect]:
    """With `whole`, it fails if some may have been pruned."""
    since = run.bases[reader.base.name] if whole else None
    return effects(await history.events(reader, since=since, run=run.id))


async def trash(database: Database, ref: Ref) -> list[Trashed]:
    found = await history.trash(await Reader.open(database, ref.base), ref.names)
    if not any(each.path == ref.path for each in found):
        raise paths.missing(ref)
    return [
        each
        for each in found
        if not each.node.live and not each.node.is_folder and is_within(each.path, ref.path)
    ]


async def diff_versions(database: Database, ref: Ref, old: int | None, new: int | None) -> str:
    """By default, the newest version against the one before it. Version 0 is no document."""
    reader = await Reader.open(database, ref.base)
    node = await paths.find_even_in_trash(reader, ref)
    new = node.version if new is None else new
    old = max(new - 1, 0) if old is None else old
    before, after = [await paths.version(reader, ref, node, n) if n else None for n in (old, new)]
    names = (
        f"{diffs.quoted(f'{side}/{ref.path}')}\t(version {number})"
        for side, number in (("a", old), ("b", new))
    )
    return await history.diff(Contents(reader), before, after, *names)


class _Pair(NamedTuple):
    old_path: str
    old: Node | None
    new_path: str
    new: Node | None


async def diff_run(database: Database, run_id: str, base: str | None) -> AsyncIterator[str]:
    """A patch for `patch -p1`. Its paths start with the base's name only if it has several."""
    run, changed = await history.run(database, run_id), []
    if base is not None and base not in run.bases:
        raise Unknown(f'Run {run_id} had no base "{base}"; `kbfs runs show` names its bases.')
    for name in [base] if base else run.bases:
        reader = await Reader.open(database, name)
        if pairs := await _pairs(reader, await effects_of(reader, run)):
            changed.append((reader, pairs))

    async def patches() -> AsyncIterator[str]:
        for reader, pairs in changed:
            contents, prefix = Contents(reader), f"{reader.base.name}/" * (len(changed) > 1)
            for old_path, old, new_path, new in pairs:
                pair = _Pair(prefix + old_path, old, prefix + new_path, new)
                yield await _patch(contents, pair)

    return patches()


async def _pairs(reader: Reader, found: list[Effect]) -> list[_Pair]:
    pairs = {}
    for _, first, last in found:
        old, new = (node if node and node.live else None for node in (first.before, last.after))
        pairs[last.after.id] = _Pair(first.old_path, old, last.path, new)
    if any(
        p.old and p.new and p.new.is_folder and p.old.place != p.new.place for p in pairs.values()
    ):
        # A folder's move is one event, and moves every document below it.
        start = min(effect.first.revision for effect in found) - 1
        end = max(effect.last.revision for effect in found)
        was = {node.id: path for path, node in (await history.tree_at(reader, start)).items()}
        for path, node in (await history.tree_at(reader, end)).items():
            if node.id in pairs or was.get(node.id, path) != path:
                pairs[node.id] = pairs.get(node.id, _Pair("", node, "", node))._replace(
                    new_path=path
                )
        pairs = {id: p._replace(old_path=was.get(id, p.old_path)) for id, p in pairs.items()}
    # A name that one document leaves and a new one takes is, to `patch`, one file that changes.
    gone = {p.old_path: p.old for p in pairs.values() if p.old and not p.new and p.old.hash}
    kept = []
    for old_path, old, new_path, new in pairs.values():
        if new and new.hash:
            before = old or gone.pop(new_path, None)
            kept.append(_Pair(old_path if old else new_path, before, new_path, new))
    return [
        *(_Pair(path, old, path, None) for path, old in sorted(gone.items())),
        *sorted(kept, key=lambda pair: pair.new_path),
    ]


async def _patch(contents: Contents, pair: _Pair) -> str:
    old_path, old, new_path, new = pair
    if old and new and old.kind != new.kind:
        gone, made = _Pair(old_path, old, old_path, None), _Pair(new_path, None, new_path, new)
        return await _patch(contents, gone) + await _patch(contents, made)
    body = await history.diff(
        contents,
        old and old.content,
        new and new.content,
        diffs.quoted(f"a/{old_path}") if old else "/dev/null",
        diffs.quoted(f"b/{new_path}") if new else "/dev/null",
    )
    if not body.startswith("--- ") and body:
        return body  # a summary, which `patch` passes over
    header = diffs.git_header(*pair)
    return header + body if body or header.count("\n") > 1 else ""
