"""Writes changes as a patch. `pairs.py` decides which files it compares."""

import itertools
from collections.abc import Mapping

import trio

from kbfs import checks
from kbfs.history import rows
from kbfs.history.effects import Effect
from kbfs.history.pairs import (
    Pair,
    for_patch,
    moves_a_folder,
    pairs_between,
    pairs_of,
    with_moved_along,
)
from kbfs.model.errors import Remedy, Unknown
from kbfs.model.moments import At, When
from kbfs.model.nodes import Content
from kbfs.run import paths
from kbfs.store import comparing, lookups
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.text import diffs, merge, sniffing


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


async def diff_run(database: Database, run: str, *, base: str | None = None) -> str:
    """A run as a patch for `patch -p1`. Its paths start with the base's name only if the run has
    changed several."""
    info, changed = await lookups.run(database, checks.text(run, "run")), []
    if checks.optional_text(base, "base") is not None and base not in info.bases:
        raise Unknown(f'Run {run} had no base "{base}".').advising(Remedy.SHOW_RUN)
    for name in [base] if base else info.bases:
        reader = await Reader.open(database, name)
        read = Texts(Contents(reader))
        if pairs := await _pairs(reader, await rows.effects_of(reader, info), read):
            changed.append((reader, pairs, read))
    parts = []
    for reader, pairs, read in changed:
        prefix = f"{reader.base.name}/" * (len(changed) > 1)
        for old_path, old, new_path, new in pairs:
            pair = Pair(prefix + old_path, old, prefix + new_path, new)
            parts.append(await patch_of(read, pair))
    return "".join(parts)


async def diff_since(database: Database, ref: str, at: At, to: At | None = None) -> str:
    """What has changed in BASE[/PATH] from the moment `at` until `to`, or until now, as a patch for
    `patch -p1`. Each is a snapshot, a time, a revision or the start of a run."""
    moments = checks.when(at), When() if to is None else checks.when(to, "to")
    reader, pairs = await pairs_since(database, ref, *moments)
    read = Texts(Contents(reader))
    return "".join([await patch_of(read, pair) for pair in pairs])


async def pairs_since(database: Database, ref: str, *moments: When) -> tuple[Reader, list[Pair]]:
    """The files to compare between two moments, and the reader of their base."""
    where = checks.ref(ref)
    reader = await Reader.open(database, where.base)
    before, after = [await rows.part_at(reader, when, where.path) for when in moments]
    if where.names and not before and not after:
        raise paths.missing(where)
    return reader, for_patch(pairs_between(before, after))


async def _pairs(reader: Reader, found: list[Effect], read: Texts) -> list[Pair]:
    pairs = pairs_of(found)
    for effect in found:
        pair = pairs[effect.last.after.id]
        if pair.new and (text := await _own_text(effect, read)) is not None:
            hash, size = read.add(text)
            pairs[pair.new.id] = pair._replace(new=pair.new._replace(hash=hash, size=size))
    if moves_a_folder(pairs.values()):
        before = await rows.tree_at(reader, min(e.first.revision for e in found) - 1)
        after = await rows.tree_at(reader, max(e.last.revision for e in found))
        pairs = with_moved_along(pairs, before, after)
    return for_patch(pairs.values())


async def _own_text(effect: Effect, read: Texts) -> bytes | None:
    """The text as the run's changes alone would have left it, if others wrote between them. None if
    nobody did, or if the content is binary or too large."""
    nothing = Content.of(b"")
    writes = [(old.content if old else nothing, new.content) for old, new in effect.stretches]
    if all(one[1] == other[0] for one, other in itertools.pairwise(writes)):
        return None
    if merge.is_too_large(*(content.size for write in writes for content in write)):
        return None
    text = await read(writes[0][1])
    for write in writes[1:]:
        sides = await read(write[0]), await read(write[1]), text
        if not all(map(sniffing.is_text, sides)):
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
