"""Holds back the mode and time of the run's own documents for a moment.

rsync closes a temporary file, sets its time, sets its mode, and renames it. The rename's commit can
carry both. Like the journal, they reach the store within 100 ms in any case, and before an `fsync`.
"""

from collections.abc import Callable

import trio

from kbfs.frontends.posix.backlog import is_transient
from kbfs.frontends.posix.items import File
from kbfs.frontends.posix.lifecycle import Stage
from kbfs.model.errors import Changed, KbfsError
from kbfs.run import Workspace

_DELAY = 0.03


class LateAttributes:
    """The files whose mode or time waits. Call `store` with the base's lock held."""

    def __init__(self, workspace: Workspace, lose: Callable[[File, KbfsError], None]) -> None:
        self._workspace = workspace
        self._lose = lose
        self._added = trio.Event()
        self.files: set[File] = set()

    def defer(self, file: File) -> bool:
        """Queues the file if its attributes may be stored late, and returns whether it did."""
        if file.stage is not Stage.SHOWN or file.old_names:
            return False
        if not self._workspace.is_own(file.node.id):
            return False
        self.files.add(file)
        self._added.set()
        return True

    async def wait(self) -> None:
        """Returns a moment after a file has been added."""
        await self._added.wait()
        await trio.sleep(_DELAY)
        self._added = trio.Event()

    async def store(self, *, is_last: bool = False) -> None:
        """Stores the attributes that no commit has carried or is about to carry. If the database
        fails, the rest waits for the next call, or with `is_last` is reported as lost."""
        for file in list(self.files):
            mode, mtime = file.mode, file.mtime
            try:
                if (mode, mtime) != (None, None) and not file.is_dirty and not file.failure:
                    await self._workspace.set_attributes(file.node.id, mode, mtime)
                    file.keep_attributes(mode, mtime)
            except Changed:
                pass  # it is gone
            except KbfsError as error:
                if is_transient(error) and not is_last:
                    raise
                self._lose(file, error)
            self.files.discard(file)
