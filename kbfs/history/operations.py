"""log, runs show, diff and trash."""

import itertools
from collections.abc import Mapping
from typing import Self

import trio

from kbfs.history import events as history
from kbfs.history import pairs as patch
from kbfs.history.effects import Effect, NodeEvent, effects
from kbfs.history.pairs import Pair
from kbfs.model.content import Content
from kbfs.model.errors import Unknown
from kbfs.model.names import Ref, is_within
from kbfs.model.records import RunInfo, StoredVersion, TrashNode
from kbfs.model.remedies import Remedy
from kbfs.run import paths
from kbfs.store import comparing, lookups
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.text import diffs, merge

_PAGE = 2000
_POLL_INTERVAL = 0.2


class Texts:
    """Reads stored content, and texts that were worked out only to be compared."""

    def __init__(self, contents: Contents, made: Mapping[Content, bytes] = {}) -> None:
        self._contents = contents
        self._made = dict(made)

    def add(self, text: bytes) -> Content:
        self._made[content := Content.of(text)] = text
        return content

    async def __call__(self, content: Content) -> bytes:
        return self._made[content] if content in self._made else await self._contents.whole(content)


async def log(
    database: Database, ref: Ref, node_id: str | None = None
) -> list[tuple[StoredVersion, str]]:
    """Gives a document's versions, oldest first, each with its path at the time. Of those that one
    open file made in a row, the last stands for all."""
    reader = await Reader.open(database, ref.base)
    node = await paths.find_even_in_trash(reader, ref, node_id)
    versions = await reader.versions(node.id)
    events = await history.events(reader, node=node.id)
    written_at = {event.after.version: event.path for event in reversed(events)}
    groups = itertools.groupby(versions, lambda each: each.handle or -each.version)
    last = (list(group)[-1] for _, group in groups)
    return [(each, written_at.get(each.version, ref.path)) for each in last]


class Feed:
    """Every event after a revision, with whether it is the last of its own."""

    def __init__(self, reader: Reader, since: int, first: list[NodeEvent], follow: bool) -> None:
        self._reader = reader
        self._first = first
        self._follow = follow
        self._after = since, history.LAST_ID
        self._checked = since  # the last revision that was told whole
        self._caught_up = False

    @classmethod
    async def open(
        cls, database: Database, base: str, *, since: int | None = None, follow: bool = False
    ) -> Self:
        """Starts a feed. Without `since`, what was pruned is told as one revision that created all
        there was."""
        reader, first = await Reader.open(database, base), []
        paths.check_revision(reader, since or 0)
        if since is None:
            since = await history.horizon(reader)
            first = await history.as_creations(reader, since) if since else []
        return cls(reader, since, first, follow)

    async def next_page(self) -> list[tuple[NodeEvent, bool]] | None:
        """Gives more events, or None at the end. After a failure it can be called again."""
        if first := self._first:
            self._first = []
            return [(event, event is first[-1]) for event in first]
        if self._caught_up:
            if not self._follow:
                return None
            await trio.sleep(_POLL_INTERVAL)
        # One more than is told, to know whether a revision goes on.
        page = await history.events(
            self._reader, since=self._checked, after=self._after, limit=_PAGE + 1
        )
        told = []
        for event, following in itertools.zip_longest(page[:_PAGE], page[1 : _PAGE + 1]):
            is_last = following is None or following.revision > event.revision
            told.append((event, is_last))
            self._after = event.revision, event.after.id
            self._checked = event.revision - (not is_last)
        self._caught_up = len(page) <= _PAGE
        if self._caught_up:
            self._checked = max(self._after[0], self._reader.base.revision)
        return told


async def effects_of(reader: Reader, run: RunInfo, *, whole: bool = True) -> list[Effect]:
    """Gives what a run did to each node of a base. With `whole`, it fails if some may have been
    pruned."""
    since = run.bases[reader.base.name] if whole else None
    return effects(await history.events(reader, since=since, run=run.id))


async def undone_by(database: Database, run: str) -> RunInfo | None:
    for undo in await database.undos_of(run):
        if not await undone_by(database, undo):
            return await lookups.run(database, undo)
    return None


async def trash(database: Database, ref: Ref) -> list[TrashNode]:
    found = await (await Reader.open(database, ref.base)).trash(ref.names)
    if not any(each.path == ref.path for each in found):
        raise paths.missing(ref)
    return [
        each
        for each in found
        if not each.node.live and not each.node.is_folder and is_within(each.path, ref.path)
    ]


async def diff_versions(database: Database, ref: Ref, old: int | None, new: int | None) -> str:
    """Compares two versions of a document. By default, the newest version against the one before
    it. Version 0 is no document."""
    reader = await Reader.open(database, ref.base)
    node = await paths.find_even_in_trash(reader, ref)
    new = node.version if new is None else new
    old = max(new - 1, 0) if old is None else old
    before, after = [await paths.version(reader, ref, node, n) if n else None for n in (old, new)]
    names = (
        f"{diffs.quoted(f'{side}/{ref.path}')}\t(version {number})"
        for side, number in (("a", old), ("b", new))
    )
    return await comparing.diff(Contents(reader).whole, before, after, *names)


async def diff_run(database: Database, run_id: str, base: str | None) -> str:
    """A patch for `patch -p1`. Its paths start with the base's name only if it has several."""
    run, changed = await lookups.run(database, run_id), []
    if base is not None and base not in run.bases:
        raise Unknown(f'Run {run_id} had no base "{base}".').advising(Remedy.SHOW_RUN)
    for name in [base] if base else run.bases:
        reader = await Reader.open(database, name)
        read = Texts(Contents(reader))
        if pairs := await _pairs(reader, await effects_of(reader, run), read):
            changed.append((reader, pairs, read))
    parts = []
    for reader, pairs, read in changed:
        prefix = f"{reader.base.name}/" * (len(changed) > 1)
        for old_path, old, new_path, new in pairs:
            pair = Pair(prefix + old_path, old, prefix + new_path, new)
            parts.append(await patch_of(read, pair))
    return "".join(parts)


async def _pairs(reader: Reader, found: list[Effect], read: Texts) -> list[Pair]:
    pairs = patch.pairs_of(found)
    for effect in found:
        pair = pairs[effect.last.after.id]
        if pair.new and (text := await _own_text(effect, read)) is not None:
            hash, size = read.add(text)
            pairs[pair.new.id] = pair._replace(new=pair.new._replace(hash=hash, size=size))
    if patch.moves_a_folder(pairs.values()):
        before = await history.tree_at(reader, min(e.first.revision for e in found) - 1)
        after = await history.tree_at(reader, max(e.last.revision for e in found))
        pairs = patch.with_moved_along(pairs, before, after)
    return patch.for_patch(pairs.values())


async def _own_text(effect: Effect, read: Texts) -> bytes | None:
    """What the run alone has made of a text, if others changed it between its changes."""
    nothing = Content.of(b"")
    writes = [(old.content if old else nothing, new.content) for old, new in effect.stretches]
    if all(one[1] == other[0] for one, other in itertools.pairwise(writes)):
        return None
    if merge.is_too_large(*(content.size for write in writes for content in write)):
        return None
    text = await read(writes[0][1])
    for write in writes[1:]:
        sides = await read(write[0]), await read(write[1]), text
        if not all(map(merge.is_text, sides)):
            return None
        text = await trio.to_thread.run_sync(merge.replayed, *sides)
    return text


async def patch_of(read: comparing.Read, pair: Pair) -> str:
    old_path, old, new_path, new = pair
    body = await comparing.diff(
        read,
        old and old.content,
        new and new.content,
        diffs.quoted(f"a/{old_path}") if old else "/dev/null",
        diffs.quoted(f"b/{new_path}") if new else "/dev/null",
    )
    if body and not body.startswith("--- ") and not (old and new):
        return body  # a summary; with a header, `patch` would make an empty file of it
    header = diffs.git_header(*pair)
    return header + body if body.startswith("--- ") or header.count("\n") > 1 else body
