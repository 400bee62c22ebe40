"""Fetches documents before they are read, once the run is reading its way through folders.

Programs that scan go depth first, and take names in the order in which they got them. A miss
fetches what follows it. Reading the first document of a full batch starts the next batch, so a
scan that stops wastes two at most.
"""

import logging
import time
from collections.abc import Iterator

import trio
from cachetools import LRUCache

from kbfs.core.content import Content
from kbfs.core.errors import KbfsError, Unavailable
from kbfs.core.nodes import Node, Place, lineage
from kbfs.store.contents import Contents
from kbfs.workspace.view import View

log = logging.getLogger(__name__)

# How many documents the first, second… miss of a scan fetches. A pause ends the scan.
_WINDOWS = (1, 1, 8, 64, 256)
_PAUSE = 1.0
_BATCH_BYTES = 2 * 2**20
_BATCH_FOLDERS = 16

_Cursor = list[tuple[str, Iterator[str]]]  # folders and their remaining names, innermost last


class Prefetch:
    """Guesses, from what was listed and read, which documents a scan will want next."""

    def __init__(self, view: View, contents: Contents) -> None:
        self._view = view
        self._contents = contents
        self._listed: LRUCache[str, list[str]] = LRUCache(512)
        self._misses = 0
        self._last_miss = 0.0
        self._cursor: _Cursor = []
        self._wanted = trio.Event()
        self.trigger: str | None = None  # the hash whose reading starts the next batch

    def listed(self, folder: str, names: list[str]) -> None:
        self._listed[folder] = names

    def triggered(self) -> None:
        self.trigger, self._last_miss = None, time.monotonic()
        self._wanted.set()

    async def missed(self, node: Node) -> None:
        if node.parent not in self._listed or not node.content.is_chunk:
            return
        if self._contents.is_coming(node.content):
            return
        now = time.monotonic()
        self._misses = self._misses + 1 if now - self._last_miss < _PAUSE else 0
        self._last_miss = now
        window = _WINDOWS[min(self._misses, len(_WINDOWS) - 1)]
        if window == 1:
            return
        is_scan = window == _WINDOWS[-1]
        cursor = self._after(node)
        try:
            batch = await self._advance(cursor if is_scan else cursor[-1:], window, deep=False)
            if is_scan:
                self._cursor = cursor
                self.triggered()
            await self._contents.fetch([node.content, *batch])
        except Unavailable:
            raise
        except KbfsError:
            self._misses = 0  # a damaged neighbour must not fail this read

    async def keep_ahead(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted = trio.Event()
            try:
                if batch := await self._advance(self._cursor, _WINDOWS[-1], deep=True):
                    self.trigger = batch[0].hash
                    await self._contents.fetch(batch)
            except KbfsError:
                pass  # the read itself will meet it, and tell
            except Exception:
                log.exception("fetching ahead failed unexpectedly")

    def _after(self, node: Node) -> _Cursor:
        cursor: _Cursor = []
        for each in lineage(node, self._view.node):
            if each.parent is None or each.parent not in self._listed:
                break
            names = iter(self._listed[each.parent])
            if each.name in names:  # leaves the iterator just after it
                cursor.insert(0, (each.parent, names))
        return cursor

    async def _advance(self, cursor: _Cursor, window: int, *, deep: bool) -> list[Content]:
        """Takes the next documents. Only with `deep` does it list folders, and go on beyond the
        first."""
        batch: list[Content] = []
        size = folders = 0
        while cursor and len(batch) < window and size < _BATCH_BYTES and folders < _BATCH_FOLDERS:
            folder, names = cursor[-1]
            name = next(names, None)
            node = self._view.peek(Place(folder, name or ""))
            if name is None:
                cursor.pop()
                if not deep:
                    break
            elif node and node.is_folder and deep:
                folders += 1
                cursor.append((node.id, iter(await self._view.names(node.id))))
            elif node and node.size and (content := node.content).is_chunk:
                batch.append(content)
                size += node.size
        return batch
