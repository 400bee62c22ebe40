"""Plans what a sync does with each file that is new or has changed.

A file's basis is the version that the last sync recorded for it. If the base still has that text,
`plan_write` lets the file replace it. If both sides have changed, the file's bytes become a
conflict, unless the folder has only caught up: it has the bytes of a newer version, whose change
the base still keeps. Either way the file's hash is recorded, so that it is refused only once.
"""

from collections.abc import Iterable
from typing import NamedTuple

import trio

from kbfs.model.change import Refusal, Update, restoring
from kbfs.model.errors import Blocked
from kbfs.model.nodes import Content, Node, Place, new_ids
from kbfs.model.tracked import Tracked
from kbfs.planners.writing import CONFLICT_KINDS, Standing, Verdict, Write, plan_write
from kbfs.store import guard
from kbfs.store.contents import Contents, has_bytes, same_bytes, upload
from kbfs.store.reader import Reader
from kbfs.store.source import Source
from kbfs.store.writer import Writer
from kbfs.sync.commits import Commit, SyncedChange
from kbfs.sync.folder import Folder
from kbfs.sync.layout import is_untouched, still_has
from kbfs.sync.listing import Skip, opened
from kbfs.sync.places import Places
from kbfs.sync.tracking import is_executable
from kbfs.text.merge import is_too_large


class _Subject(NamedTuple):
    """What a file's text would be written over."""

    node: str  # the id that the path is tracked with from now on
    place: Place
    standing: Standing
    stored: Node | None
    was: Tracked | None = None  # if the last sync knew this node


class Texts:
    """Plans a commit for each batch of files. With a plain `Reader`, it uploads nothing."""

    def __init__(self, reader: Reader, folder: Folder, places: Places, *, overwrite: bool) -> None:
        self._reader = reader
        self._contents = Contents(reader)
        self._folder = folder
        self._layout = places.layout
        self._refused = places.refused
        self._overwrite = overwrite
        self._ids = new_ids()

    async def plan(self, paths: Iterable[str]) -> Commit:
        commit, folder, limit = Commit(self._refused), self._folder, self._reader.base.max_size
        for path in paths:
            was, now = self._layout.known(path), folder.present[path]
            if was and (was.kind, was.content) == (now.kind, now.content):
                self._keep_text(commit, path, was)
                continue
            try:
                with opened(folder.root, folder.found[path], limit) as source:
                    await self._write(commit, path, source)
            except (OSError, Skip, Blocked) as error:
                folder.listing.skip(path, error)
        return commit

    def _keep_text(self, commit: Commit, path: str, was: Tracked) -> None:
        """Plans for a file with the same bytes: it has moved, come back or got another mode."""
        mode, stored = self._folder.present[path].mode, self._layout.nodes.get(was.node)
        if stored and is_executable(mode) not in map(is_executable, (was.mode, stored.mode)):
            commit.change.steps.append(Update(stored.id, mode=mode))
            commit.told.append(SyncedChange("attributes", path))
        commit.track(was, was._replace(path=path, mode=mode, is_gone=False, is_redacted=False))

    async def _write(self, commit: Commit, path: str, source: Source) -> None:
        now = self._folder.present[path]
        node, place, standing, stored, was = subject = self._subject(path)
        keeps_mode = was and is_executable(was.mode) == is_executable(now.mode)
        attributes = now.mtime, None if keeps_mode else now.mode, now.kind
        same = await has_bytes(self._contents, stored, source)
        verdict, step = plan_write(
            Write(place, standing, stored, *attributes, same_bytes=same, new_id=node)
        )
        content, version = now.content, stored.version if stored else 0
        if step is None:
            version = await self._refuse(commit, path, source, subject)
        elif verdict is not Verdict.SAME:
            content, version = await self._upload(commit, source), version + 1
            step = step._replace(content=content)
            if isinstance(step, Update):
                # It may have moved earlier in this sync.
                commit.change.steps.append(step._replace(origin=None))
            elif old := self._layout.take_from_trash(path, place):
                node, version = old.id, old.version + ((old.kind, old.hash) != (now.kind, content))
                commit.change.steps.append(restoring(old, step))
            else:
                commit.change.steps.append(step)
            commit.told.append(SyncedChange("write" if stored else "create", path))
        tracked = Tracked(path, node, now.kind, version, content, now.mode)
        commit.track(self._layout.tracked_as(path), tracked)

    def _subject(self, path: str) -> _Subject:
        layout, was = self._layout, self._layout.known(path)
        if was and (stored := layout.nodes.get(was.node)):
            is_current = self._overwrite or is_untouched(stored, was)
            standing = Standing.CURRENT if is_current else Standing.EDITED
            return _Subject(stored.id, stored.place, standing, stored, was)
        if (place := layout.places[path]) is None:
            raise Skip("its folder was not imported")
        stored = layout.occupant(place)
        if stored is None or stored.id in layout.leaving:
            if was and not self._overwrite:
                return _Subject(was.node, place, Standing.VACATED, None, was)
            return _Subject(next(self._ids), place, Standing.FREE, None)
        if stored.is_folder:
            raise Skip("the base has a folder of that name")
        if stored.id in layout.claimed:  # a document stands for one path only
            return _Subject(next(self._ids), place, Standing.TAKEN, stored)
        standing = Standing.CURRENT if self._overwrite else Standing.TAKEN
        return _Subject(stored.id, place, standing, stored)

    async def _refuse(self, commit: Commit, path: str, source: Source, subject: _Subject) -> int:
        """Logs a conflict, unless the folder has only caught up. Gives the path's new basis."""
        stored, basis = subject.stored, subject.was.version if subject.was else 0
        node = stored.id if stored else subject.node
        if version := await self._caught_up(source, subject, node, basis):
            return version
        if stored and stored.id not in self._layout.leaving:
            path = self._layout.path_of(stored)
        refusal = Refusal(CONFLICT_KINDS[subject.standing], path, subject.node, cause=node)
        kept = await self._upload(commit, source)
        commit.refuse(refusal._replace(content=kept, basis_version=basis or None))
        return basis

    async def _caught_up(self, source: Source, subject: _Subject, node: str, basis: int) -> int:
        """The version that has exactly the file's bytes, or 0. It counts only if the base still has
        the change that it made, since otherwise the two sides disagree."""
        versions = {each.version: each.content for each in await self._reader.versions(node)}
        # The folder may also have taken back a text or a deletion that the base never took.
        was_refused = subject.node in self._refused
        for version, content in reversed(versions.items()):
            if version > basis - was_refused and await same_bytes(
                source, self._contents.source(content)
            ):
                # With no basis, the folder's change is taken to be the one that this version made.
                since = basis or version - 1
                is_no_change = since in (0, version) or (was_refused and not subject.was)
                if is_no_change or await self._is_kept(versions.get(since), content, subject):
                    return version
                break
        return 0

    async def _is_kept(self, before: Content | None, after: Content, subject: _Subject) -> bool:
        if before is None or subject.stored is None:
            return False
        sides = before, after, subject.stored.content
        if is_too_large(*(side.size for side in sides)):
            return False
        old, new, stored = [await self._contents.whole(side) for side in sides]
        return await trio.to_thread.run_sync(still_has, old, new, stored)

    async def _upload(self, commit: Commit, source: Source) -> str | None:
        if isinstance(self._reader, Writer):
            return (await upload(self._reader, source, commit.change.blobs)).hash
        await guard.check_content(self._reader.rules, source)
        return None
