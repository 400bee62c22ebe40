"""Fetches documents before they are read, once the run is reading its way through folders.

Programs that scan go depth first, but in any order within a folder, and some have several threads.
So this keeps no position. It keeps, for each folder that was listed, the names that nobody has
read or fetched yet. A miss fetches those of its own folder. In a long scan, the first read from
one batch starts another, which takes what is left there and then in the folders around it. Each
batch is paid for by a miss or by the use of an earlier one, so a scan that stops wastes few.
"""

import itertools
import logging
import math
import time

import trio
from cachetools import LRUCache

from kbfs.model.errors import KbfsError, Unavailable
from kbfs.model.nodes import Content, Node, Place
from kbfs.run.view import View
from kbfs.store.contents import Contents

log = logging.getLogger(__name__)

# How many documents the first, second… miss of a scan fetches. A pause ends the scan.
_WINDOWS = (1, 1, 8, 64, 256)
_PAUSE = 1.0
_BATCH_BYTES = 2 * 2**20
_BATCH_FOLDERS = 16
_BATCHES_AHEAD = 4  # batches that may wait for their first read; older ones are given up


class Prefetch:
    """Guesses, from what was listed and read, which documents a scan will want next."""

    def __init__(self, view: View, contents: Contents) -> None:
        self._view = view
        self._contents = contents
        self._unread: LRUCache[str, dict[str, int]] = LRUCache(512)  # with each name's position
        self._last = ("", 0)  # the folder and position of the last miss
        self._goes_back = False  # ripgrep takes a folder's names from the last to the first
        self._misses = 0
        self._last_miss = -math.inf
        self._wanted: set[str] = set()  # folders from which to go on
        self._wake = trio.Event()
        self._untouched: list[set[str]] = []  # the hashes of each batch that waits

    def listed(self, folder: str, names: list[str]) -> None:
        self._unread[folder] = dict(zip(names, itertools.count()))
        if (node := self._view.node(folder)) and node.parent in self._unread:
            self._unread[node.place.parent].pop(node.name, None)

    def found(self, node: Node) -> None:
        """Notes a read that needed no fetch. The first from a batch starts the next batch."""
        for batch in self._untouched:
            if node.hash in batch:
                self._untouched.remove(batch)
                self._go_on(node.place.parent)
                return

    async def missed(self, node: Node) -> None:
        """Notes a read that is not in memory. In a scan, it fetches neighbours along with it."""
        unread = self._unread.get(node.place.parent)
        if unread is None or not node.content.is_chunk:
            return
        if self._contents.is_coming(node.content):
            self.found(node)
            return
        now, position = time.monotonic(), unread.pop(node.name, None)
        self._misses = self._misses + 1 if now - self._last_miss < _PAUSE else 0
        self._last_miss = now
        if position is not None:
            if self._last[0] == node.parent:
                self._goes_back = position < self._last[1]
            self._last = node.place.parent, position
        window = _WINDOWS[min(self._misses, len(_WINDOWS) - 1)]
        if window == 1:
            return
        try:
            batch = await self._take([node.place.parent], window, deep=False)
            if window == _WINDOWS[-1] and len(self._untouched) < _BATCHES_AHEAD // 2:
                self._go_on(node.place.parent)
            await self._contents.fetch([node.content, *batch])
            self._last_miss = time.monotonic()  # waiting for a slow link is no pause
        except Unavailable:
            raise
        except KbfsError:
            self._misses = 0  # a damaged neighbour must not fail this read

    async def keep_ahead(self) -> None:
        while True:
            await self._wake.wait()
            self._wake = trio.Event()
            while self._wanted:
                folders = self._view.folders_above(self._wanted.pop())[::-1]
                try:
                    if batch := await self._take(folders, _WINDOWS[-1], deep=True):
                        self._untouched.append({content.hash for content in batch})
                        del self._untouched[:-_BATCHES_AHEAD]
                        await self._contents.fetch(batch)
                except KbfsError:
                    pass  # the read itself will meet this error, and report it
                except Exception:
                    log.exception("fetching ahead failed unexpectedly")

    def _go_on(self, folder: str) -> None:
        self._last_miss = time.monotonic()
        self._wanted.add(folder)
        self._wake.set()

    async def _take(self, folders: list[str], window: int, *, deep: bool) -> list[Content]:
        """Takes unread documents from the last of these folders, and then from those before it.
        Only with `deep` does it list the folders that it meets, and take from those."""
        batch: list[Content] = []
        size = entered = 0
        while folders and len(batch) < window and size < _BATCH_BYTES and entered < _BATCH_FOLDERS:
            unread = self._unread.get(folder := folders.pop())
            if unread is None:
                break  # the scan began below this one
            names = reversed(unread) if self._goes_back else iter(unread)
            for name in [*itertools.islice(names, window - len(batch))]:
                node = self._view.peek(Place(folder, name))
                if node and node.is_folder and deep:
                    entered += node.id not in self._unread
                    folders += await self._enter(unread, node)
                    break
                if node and node.is_folder:
                    continue
                del unread[name]
                if node and node.size and (content := node.content).is_chunk:
                    batch.append(content)
                    size += node.size
                    if size >= _BATCH_BYTES:
                        break
            else:
                folders += [folder] * bool(deep and unread)
        return batch

    async def _enter(self, unread: dict[str, int], node: Node) -> list[str]:
        """Lists a subfolder, and gives the folders for `_take` to go on with. The subfolder's name
        stays unread until all in it is taken, so that the next batch goes on inside it."""
        if node.id not in self._unread:
            names = await self._view.names(node.id)
            self._unread.setdefault(node.id, dict(zip(names, itertools.count())))
        if self._unread[node.id]:
            return [node.place.parent, node.id]
        unread.pop(node.name, None)
        return [node.place.parent]
