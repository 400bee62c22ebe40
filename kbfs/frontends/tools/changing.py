"""The tools' changes. `run/documents.py` makes them; this adds what the model has seen."""

import contextlib
from collections.abc import Callable, Container

from kbfs.frontends.tools import texts
from kbfs.frontends.tools.reading import Found, Reading
from kbfs.model import wording
from kbfs.model.errors import (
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
from kbfs.model.names import Ref
from kbfs.model.nodes import CHUNK_SIZE, Node
from kbfs.planners.writing import Standing
from kbfs.run import LiveRun, Observer, Offer, Workspace, documents, paths
from kbfs.run.documents import Compose, Expected, offer_over
from kbfs.store.contents import has_bytes
from kbfs.store.source import InMemory, read_all
from kbfs.text import sniffing
from kbfs.text.appending import TAIL

# The conflict log or the rules tell of the first two, and the others mean that there was no write.
_NO_LOSS = (Refused, Blocked, OutOfScope, Errno, Unknown)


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
        the document that it replaces. Only an upload puts plain text in the place of a binary
        document, whose text a model may well take for all of it."""
        workspace, ref = self.locate(path)
        versions = self.shown.known

        async def compose(node: Node | None) -> Offer:
            nonlocal versions
            data = content if isinstance(content, bytes) else content.encode()
            if node is None:
                return offer_over(None, InMemory(data), is_edit=False)
            await self.check_document(found := Found(workspace, ref, node))
            if is_upload and node.id in self.shown.downloaded and not versions.has(node):
                versions = self.shown.downloaded
            if node.id not in versions:
                await self._refuse_unread(found, offer_over(node, InMemory(data), is_edit=False))
            elif not is_upload and not sniffing.is_binary(data) and await self.is_binary(found):
                raise _not_plain(ref)
            elif isinstance(content, str):
                with contextlib.suppress(TooLarge):
                    data = texts.rewritten(ref, await self.data(found), content)
            if versions.has(node):
                workspace.vouch(node)
            elif old := versions.get(node.id):
                node = node._replace(version=old.version, hash=old.hash, written=old.written)
            return offer_over(node, InMemory(data), is_edit=False)

        # That others deleted a document is no news to a model that never knew it.
        saved = await self._write(workspace, ref, compose, self.shown.known)
        if saved.id in versions:  # also if it has written just what others had stored
            versions[saved.id] = saved
        return ref

    async def edit(self, path: str, change: Callable[[Ref, str], str]) -> Ref:
        """Applies a change of the plain text to the newest version, again if it loses a race."""
        workspace, ref = self.locate(path)

        async def compose(node: Node | None) -> Offer:
            if node is None:
                raise paths.missing(ref)
            old = await self.data(Found(workspace, ref, node))
            new = texts.changed(ref, old, lambda plain: change(ref, plain))
            return offer_over(node, InMemory(new), is_edit=True)

        await self._write_on_newest(workspace, ref, compose)
        return ref

    async def append(self, path: str, content: str) -> Ref:
        workspace, ref = self.locate(path)

        async def compose(node: Node | None) -> Offer:
            if node is None:
                return offer_over(None, InMemory(content.encode()), is_edit=True)
            await self.check_document(Found(workspace, ref, node))
            source = workspace.contents.source(node.content)
            head = await source.read(0, CHUNK_SIZE)
            tail = await source.read(max(0, node.size - TAIL), TAIL)
            data = texts.addition(ref, head, tail, content)
            # A document that was moved away from a name that continues is not stored yet.
            data = data if node.version else await read_all(source) + data
            offer = offer_over(node, InMemory(data), is_edit=True)
            offer.appends = bool(node.version)
            return offer

        await self._write_on_newest(workspace, ref, compose)
        return ref

    async def move(self, source: str, destination: str, *, into: bool = True) -> tuple[Ref, Ref]:
        """Never replaces anything. With `into`, a folder as the destination takes the source in."""
        (workspace, old), (_, new) = self.locate(source), self.locate(destination)
        async with workspace.lock:
            return old, (await documents.move(workspace, old, new, Expected(), into=into))[1]

    async def delete(self, path: str) -> tuple[Ref, int]:
        """Deletes a document, or a folder with all in it, and says how many documents."""
        workspace, ref = self.locate(path)
        async with workspace.lock:
            # After a refusal, any read of a document lets its deletion be repeated.
            is_there = ref.names and await paths.look_up(workspace, ref)
            for node in (await paths.documents_below(workspace, ref)).values() if is_there else ():
                if workspace.awaits_read(node.id) and self.shown.has_opened(node):
                    workspace.vouch(node)
                    self.shown.known.pop(node.id, None)
            return ref, await documents.remove(workspace, ref, Expected(), recursive=True)

    def landed_late(self) -> list[str]:
        """Tells of each change that got no answer, and has since turned out to be stored."""
        landed = [(workspace, ref) for workspace, ref, offer in self._in_doubt if offer.landed]
        self._in_doubt = [each for each in self._in_doubt if not each[2].landed]
        for workspace, ref in landed:
            workspace.notices.stored(str(ref))
        return [f"The change to {ref} that got no answer was stored." for _, ref in landed]

    async def _write(
        self, workspace: Workspace, ref: Ref, compose: Compose, known: Container[str] = ()
    ) -> Node:
        """Writes, and keeps track of what the model knows, and of what was not stored."""
        offer: Offer | None = None
        is_new = False

        async def remember(stored: Node | None) -> Offer | None:
            nonlocal offer, is_new
            offer, is_new = await compose(stored), stored is None
            return offer

        try:
            async with workspace.lock:
                saved = await documents.write(workspace, ref, remember, known)
        except KbfsError as error:
            if isinstance(error, Unavailable) or (offer and not isinstance(error, _NO_LOSS)):
                sentence = f"{ref} was not stored: {wording.why(error)}."
                workspace.notices.not_stored(str(ref), sentence)
            if isinstance(error, Unavailable) and offer:
                self._in_doubt.append((workspace, ref, offer))
            raise
        assert offer
        workspace.notices.stored(str(ref))
        if is_new or self.shown.known.has(offer.seen.node):
            self.shown.known[saved.id] = saved
        return saved

    async def _write_on_newest(self, workspace: Workspace, ref: Ref, compose: Compose) -> None:
        """Writes on the newest version. The first attempt trusts the run's cache, so that an edit
        is one request. After an error that a stale cache could cause, it polls and tries again."""
        try:
            await self._write(workspace, ref, compose)
        except (Errno, Unknown, Denied):
            await self.run.look(now=True)
            await self._write(workspace, ref, compose)

    async def _refuse_unread(self, found: Found, offer: Offer) -> None:
        """Refuses a write over a document that the model has not read, unless it changes nothing.
        Only losing a race for a new name logs a conflict, as in a mount."""
        workspace, ref, node = found
        if await has_bytes(workspace.contents, node, offer.source):
            return
        line = self.shown.first_unread(node)
        situation = workspace.glance(offer.seen)
        if situation.standing is Standing.TAKEN and not self.shown.has_opened(node):
            await workspace.refuse(offer, situation, partial=False)
        if await self.is_binary(found):
            raise _not_plain(ref)
        how = f"only part of it; read on from offset={line}" if line > 1 else "none of it; read it"
        raise Refused(f"{ref} was not replaced, as you have read {how} first, or use edit.")


def _not_plain(ref: Ref) -> Refused:
    return Refused(
        f"{ref} was not replaced, as it is not plain text, and read never shows all that it holds; "
        "write to another path."
    )
