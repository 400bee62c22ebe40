"""Finds and reads a run's documents by BASE/PATH, for the tools and their adapters."""

import errno
from collections.abc import Callable, Sequence
from typing import NamedTuple

import trio

from kbfs.extraction import viewing
from kbfs.frontends.tools import texts
from kbfs.frontends.tools.shown import Shown
from kbfs.model.errors import Errno, Invalid, TooLarge, Unknown
from kbfs.model.names import Ref, names_in
from kbfs.model.nodes import CHUNK_SIZE, Node
from kbfs.model.texts import Text, UnreadDocument
from kbfs.run import LiveRun, Wanted, Workspace, documents, paths
from kbfs.search import grepping, ranking, sifting
from kbfs.search.filters import Filter
from kbfs.search.matching import Grepped, Matcher, Options
from kbfs.search.passages import Hit, merged
from kbfs.search.sifting import OnDocument, Query
from kbfs.search.texts import unread
from kbfs.store.source import Source
from kbfs.text import merge, sniffing

_MATCHING_SECONDS = 20


class Found(NamedTuple):
    """A node that was found by its path, with its workspace."""

    workspace: Workspace
    ref: Ref
    node: Node


class Reading:
    """What a run shows, and what its model has been shown."""

    def __init__(self, run: LiveRun) -> None:
        self.run = run
        self.shown = Shown()

    def locate(self, path: str) -> tuple[Workspace, Ref]:
        ref = Ref.parse(path, from_root=True) if names_in(path) else None
        if ref is None or ref.base not in self.run.bases:
            wrong = f'There is no base "{ref.base}"' if ref else "The path is empty"
            bases = ", ".join(self.run.bases)
            raise Unknown(f"{wrong}. Write a path as BASE/PATH, where BASE is one of: {bases}.")
        workspace = self.run.bases[ref.base]
        workspace.check_link()
        return workspace, ref

    async def find(self, path: str) -> Found:
        workspace, ref = self.locate(path)
        if (node := await paths.look_up(workspace, ref)) is None:
            raise paths.missing(ref)
        return Found(workspace, ref, node)

    async def tops(self, path: str) -> Sequence[Found]:
        """Where a search starts: at a path, or with none, at the root of each base."""
        linked = [name for name, base in self.run.bases.items() if base.linked]
        return [await self.find(each) for each in ([path] if names_in(path) else linked)]

    async def children(self, folder: Found) -> dict[str, Node]:
        workspace, ref, node = folder
        await paths.check_no_symlink(*folder)
        if not node.is_folder:
            raise Errno(errno.ENOTDIR, f"{ref} is a document, not a folder; use read on it.")
        found = dict(workspace.peek_all(node.id, sorted(await workspace.names(node.id))))
        return {name: child for name, child in found.items() if child}

    async def check_document(self, found: Found) -> None:
        await paths.check_no_symlink(*found)
        if found.node.is_folder:
            raise paths.is_a_folder(found.ref)

    async def data(self, found: Found) -> bytes:
        """All of a document. Nothing of it counts as shown until `showed` is called."""
        await self.check_document(found)
        if merge.is_too_large(found.node.size):
            raise TooLarge(
                f"{found.ref} has {found.node.size:,} bytes, and these tools read and edit at most "
                f"{merge.MAX_SIZE:,}; grep and append still work on it."
            )
        return await found.workspace.contents.whole(found.node.content)

    async def text(self, found: Found, *, of_html: bool = False) -> Text:
        """A document as a model reads it. HTML comes as its source, unless `of_html`. An extracted
        text must not be passed to `showed`, as the model has then not seen what is stored."""
        # Even an attempt lets a deletion be repeated, or a binary document could never be deleted.
        self.shown.add(found.node, range(0), 1)
        await self.check_document(found)
        workspace, ref, node = found
        if (is_binary := await self.is_binary(found)) or of_html:
            try:
                if text := await viewing.extracted(workspace.reader, workspace.contents, ref, node):
                    return text
            except Invalid:
                if is_binary:  # HTML that has no text yet still has its source
                    raise
        return Text(texts.shown(ref, await self.data(found)))

    async def is_binary(self, found: Found) -> bool:
        size = CHUNK_SIZE if merge.is_too_large(found.node.size) else found.node.size
        return sniffing.is_binary(await found.workspace.contents.read(found.node.content, 0, size))

    async def unread(self, tops: Sequence[Found], only: Filter) -> list[UnreadDocument]:
        """The documents at or below these whose text a search does not see, by BASE/PATH."""
        return [
            each._replace(path=f"{ref.base}/{each.path}")
            for workspace, ref, _ in tops
            for each in await unread(workspace, ref)
            if only.within(ref.base).admits_path(each.path)
        ]

    async def showed(self, found: Found, lines: range, total: int) -> None:
        """Notes that the model gets these lines of a version. Once it has had all, the basis
        moves."""
        async with found.workspace.lock:
            found.workspace.showed(found.node)
            if self.shown.add(found.node, lines, total):
                found.workspace.vouch(found.node)
                self.shown.known[found.node.id] = found.node

    async def saw(self, path: str, data: bytes | str) -> bool:
        if node := await documents.saw(*self.locate(path), data):
            self.shown.known[node.id] = node
        return node is not None

    async def named(self, top: Found, wanted: Wanted, found: Callable[[str, Node], None]) -> None:
        """Calls `found` with the BASE/PATH of each wanted document or symlink below a folder."""
        base = top.ref.base
        inner = Wanted(lambda prefix: wanted.in_folder(f"{base}/{prefix}"), wanted.needle)
        await top.workspace.named(
            top.node, top.ref.path, inner, lambda path, node: found(f"{base}/{path}", node)
        )

    async def grep(
        self,
        top: Found,
        pattern: str,
        found: Callable[[Grepped], None],
        *,
        fixed: bool,
        ignore_case: bool,
    ) -> None:
        """Hands over the lines that match at or below a path, one at a time, by BASE/PATH. The
        pattern is as ripgrep takes it."""

        async def search(query: Query, on_document: OnDocument) -> None:
            async def with_base(path: str, source: Source) -> None:
                await on_document(f"{top.ref.base}/{path}", source)

            await sifting.search(top.workspace, top.ref, query, with_base)

        if "\n" in pattern:  # grep would take each line for a pattern of its own
            raise Invalid("The pattern has a line break, and no line has; search for one line.")
        options = Options(fixed=fixed, perl=not fixed, ignore_case=ignore_case)
        matcher = await trio.to_thread.run_sync(Matcher, pattern, options, _MATCHING_SECONDS)
        await grepping.grep_by_line(search, matcher, found)

    async def rank(self, tops: Sequence[Found], query: str, limit: int, only: Filter) -> list[Hit]:
        """The best documents below some folders, each in a base of its own, by BASE/PATH."""
        areas = {ref.base: await paths.area(workspace, ref) for workspace, ref, _ in tops}
        among = [await ranking.tally(area, query) for area in areas.values() if len(areas) > 1]
        answers = []
        for base, area in areas.items():
            hits = await ranking.rank(area, query, limit, among=among, only=only.within(base))
            answers.append([hit._replace(path=f"{base}/{hit.path}") for hit in hits])
        return merged(answers)[:limit]
