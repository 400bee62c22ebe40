"""Changes a run's documents by BASE/PATH for the tools and their adapters, one call at a time."""

import contextlib
import errno
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import trio

from kbfs.commands import documents, paths
from kbfs.core import wording
from kbfs.core.appending import TAIL
from kbfs.core.content import CHUNK_SIZE
from kbfs.core.errors import (
    Blocked,
    Denied,
    Errno,
    KbfsError,
    OutOfScope,
    Refused,
    TooLarge,
    Unavailable,
    Unknown,
)
from kbfs.core.names import Ref, check_size
from kbfs.core.nodes import Node, Place
from kbfs.core.writing import Standing
from kbfs.store.contents import has_bytes
from kbfs.store.source import InMemory, read_all
from kbfs.toolset import texts
from kbfs.toolset.reading import Found, Reading
from kbfs.workspace import LiveRun, Observer, Offer, Outdated, Seen, Workspace

_RACING_SECONDS = 60
_LONGEST_PAUSE = 0.02


class Documents(Reading, Observer):
    """All that tools can do to a run's documents."""

    def __init__(self, run: LiveRun) -> None:
        super().__init__(run)
        self._in_doubt: list[tuple[Workspace, Ref, Offer]] = []
        for workspace in run.bases.values():
            workspace.observe(self)

    def copied_away(self, stored: Node, copy: Node) -> None:
        self.shown.known.follow(stored, copy)

    def decided(self, node: str) -> None:
        self.shown.forget(node)

    async def write(self, path: str, content: str | bytes, *, is_upload: bool = False) -> Ref:
        """Creates a document, or replaces the version that the model was shown. An upload may also
        replace the one that was downloaded. A `str` takes on the encoding and the line endings of
        the document that it replaces."""
        workspace, ref = self.locate(path)
        async with self._writing(workspace, ref):
            data = content if isinstance(content, bytes) else content.encode()
            if (node := await self.look_up(workspace, ref)) is None:
                await self._create(workspace, ref, data)
                return ref
            found, versions = Found(workspace, ref, node), self.shown.known
            await self.check_document(found)
            if is_upload and node.id in self.shown.downloaded and not versions.has(node):
                versions = self.shown.downloaded
            if node.id not in versions:
                await self._refuse_unread(found, _offer(Seen(node), data))
            elif isinstance(content, str):
                with contextlib.suppress(TooLarge):
                    data = texts.rewritten(ref, await self.data(found), content)
            if versions.has(node):
                workspace.vouch(node)
            elif old := versions.get(node.id):
                node = node._replace(version=old.version, hash=old.hash, written=old.written)
            saved = await self._save(workspace, ref, _offer(Seen(node), data))
            if node.id in versions:  # also if it has written just what others had stored
                versions[node.id] = saved
        return ref

    async def edit(self, path: str, change: Callable[[Ref, str], str]) -> Ref:
        """Applies a change of the plain text to the newest version, again if it loses a race."""
        workspace, ref = self.locate(path)

        async def attempt() -> None:
            found = await self.find(path)
            data = texts.changed(ref, await self.data(found), lambda plain: change(ref, plain))
            await self._save(workspace, ref, _offer(Seen(found.node), data, is_edit=True))

        await self._on_newest(workspace, ref, attempt)
        return ref

    async def append(self, path: str, content: str) -> Ref:
        workspace, ref = self.locate(path)

        async def attempt() -> None:
            if (node := await self.look_up(workspace, ref)) is None:
                await self._create(workspace, ref, content.encode(), is_edit=True)
                return
            await self.check_document(Found(workspace, ref, node))
            source = workspace.contents.source(node.content)
            head, tail = (
                await source.read(0, CHUNK_SIZE),
                await source.read(max(0, node.size - TAIL), TAIL),
            )
            data = texts.addition(ref, head, tail, content)
            # A document that was moved away from a name that continues is not stored yet.
            offer = _offer(
                Seen(node), data if node.version else await read_all(source) + data, is_edit=True
            )
            offer.appends = bool(node.version)
            await self._save(workspace, ref, offer)

        await self._on_newest(workspace, ref, attempt)
        return ref

    async def move(self, source: str, destination: str, *, into: bool = True) -> tuple[Ref, Ref]:
        """Never replaces anything. With `into`, a folder as the destination takes the source in."""
        (workspace, old), (_, new) = self.locate(source), self.locate(destination)
        async with self._changing(workspace):
            if not into and await self.look_up(*self.locate(destination)):
                raise Errno(errno.EEXIST, f"{new} exists; choose another name.")
            if into and destination.endswith("/") and not await self.look_up(workspace, new):
                new = Ref(new.base, (*new.names, *old.names[-1:]))
            node, new = await documents.to_move(workspace, old, new, force=False)
            if new != old:
                async with self._room(workspace, new) as place:
                    await workspace.move(node, node.place, place, None)
        return old, new

    async def delete(self, path: str) -> tuple[Ref, int]:
        """Deletes a document, or a folder with all in it, and says how many documents. As with
        `rm -r`, those that are refused stay, with their folders, and the others go."""
        workspace, ref = self.locate(path)
        async with self._changing(workspace):
            nodes = await documents.to_remove(workspace, ref, recursive=True)
            refusals: list[Refused] = []
            for node in reversed(nodes):
                if workspace.awaits_read(node.id) and self.shown.has_opened(node):
                    workspace.vouch(node)
                    self.shown.known.pop(node.id, None)
                try:
                    if not (node.is_folder and await workspace.names(node.id)):
                        await workspace.remove(node, node.place)
                except Refused as refused:
                    refusals.append(refused)
        deleted = sum(not node.is_folder for node in nodes) - len(refusals)
        if refusals:
            if deleted:
                also = f"The rest of {ref} was deleted: {wording.count(deleted, 'document')}."
                refusals[0].details["also"] = wording.printable(also)
            raise refusals[0]
        return ref, deleted

    def landed_late(self) -> list[str]:
        """Tells of each change that got no answer, and has since turned out to be stored."""
        landed = [(workspace, ref) for workspace, ref, offer in self._in_doubt if offer.landed]
        self._in_doubt = [each for each in self._in_doubt if not each[2].landed]
        for workspace, ref in landed:
            workspace.notices.stored(str(ref))
        return [f"The change to {ref} that got no answer was stored." for _, ref in landed]

    @contextlib.asynccontextmanager
    async def _changing(self, workspace: Workspace) -> AsyncIterator[None]:
        workspace.check_link()
        if workspace.read_only:
            raise Denied(f"{workspace.name} is read-only for this agent; tell the user.")
        async with workspace.lock:
            yield

    @contextlib.asynccontextmanager
    async def _writing(self, workspace: Workspace, ref: Ref) -> AsyncIterator[None]:
        """An outage keeps a write from the store, whichever of its requests meets that."""
        async with self._changing(workspace):
            try:
                yield
            except Unavailable as error:
                _not_stored(workspace, ref, error)
                raise

    async def _on_newest(
        self, workspace: Workspace, ref: Ref, attempt: Callable[[], Awaitable[None]]
    ) -> None:
        """The first attempt trusts what the run knows, so that an edit is one request."""
        deadline, lost, has_asked = time.monotonic() + _RACING_SECONDS, 0, False
        while time.monotonic() < deadline:
            try:
                async with self._writing(workspace, ref):
                    return await attempt()
            except Outdated:
                lost += 1
            except (Errno, Unknown, Denied):
                if has_asked:
                    raise
                has_asked = True
                await self.run.look(now=True)
            if (
                lost > 1
            ):  # the winner of a race is the quickest for the next, unless others spread out
                await trio.sleep(random.uniform(0, _LONGEST_PAUSE))
        raise KbfsError("Nothing was changed, as others keep changing that document; try again.")

    async def _create(
        self, workspace: Workspace, ref: Ref, data: bytes, *, is_edit: bool = False
    ) -> None:
        async with self._room(workspace, ref) as place:
            seen = await workspace.claim(place)
            # That others deleted a document is no news to a model that never knew it.
            if is_edit or (seen.departed and seen.departed.node not in self.shown.known):
                seen = seen._replace(departed=None)
            offer = _offer(seen, data, is_edit=is_edit)
            if not is_edit and not seen.node.version and (rival := workspace.peek(place)):
                await self._refuse_unread(Found(workspace, ref, rival), offer)
            saved = await self._save(workspace, ref, offer)
            self.shown.known[saved.id] = saved

    async def _refuse_unread(self, found: Found, offer: Offer) -> None:
        """Returns only if the document has those bytes already. Losing a race for a new name is a
        conflict, as in a mount. Any other document was there to be read."""
        workspace, ref, node = found
        if await has_bytes(workspace.contents, node, offer.source):
            return
        line = self.shown.first_unread(node)
        situation = workspace.glance(offer.seen)
        if situation.standing is Standing.TAKEN and not self.shown.has_opened(node):
            await workspace.refuse(offer, situation, partial=False)
        how = f"only part of it; read on from offset={line}" if line > 1 else "none of it; read it"
        raise Refused(f"{ref} was not replaced, as you have read {how} first, or use edit.")

    @contextlib.asynccontextmanager
    async def _room(self, workspace: Workspace, ref: Ref) -> AsyncIterator[Place]:
        """Gives a path's place. Folders that it makes for that go again after a failure."""
        steps, place, _ = await paths.make_room(workspace, ref)
        made: list[Node] = []
        try:
            for step in steps:
                at = Place(made[-1].id, step.target.name) if made else step.target
                made.append(await workspace.mkdir(at, step.mode))
            yield Place(made[-1].id, place.name) if made else place
        except BaseException:
            for folder in made:
                workspace.take_back(folder.id)
            raise

    async def _save(self, workspace: Workspace, ref: Ref, offer: Offer) -> Node:
        try:
            size = offer.source.size + offer.seen.node.size * offer.appends
            check_size(size, workspace.max_size)
            saved = await workspace.save(offer)
        except (Refused, Blocked, OutOfScope):
            raise  # the conflict log or the rules tell of the first two, and the last was no write
        except KbfsError as error:
            _not_stored(workspace, ref, error)
            if isinstance(error, Unavailable):
                self._in_doubt.append((workspace, ref, offer))
            raise
        workspace.notices.stored(str(ref))
        self.shown.known.follow(offer.seen.node, saved.node)
        return saved.node


def _not_stored(workspace: Workspace, ref: Ref, error: KbfsError) -> None:
    workspace.notices.not_stored(str(ref), f"{ref} was not stored: {wording.why(error)}.")


def _offer(seen: Seen, data: bytes, *, is_edit: bool = False) -> Offer:
    offer = Offer(seen, InMemory(data), "document", None, time.time_ns())
    offer.is_edit, offer.is_exact = is_edit, not is_edit
    return offer
