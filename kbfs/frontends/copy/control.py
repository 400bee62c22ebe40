"""`.kbfs/` in a copy: plain files, kept up to date, and put back if the agent deletes them."""

import contextlib
import os
import stat
import time

from kbfs.frontends.copy import disk as disks, marker, writers
from kbfs.frontends.copy.disk import Disk
from kbfs.model.errors import KbfsError
from kbfs.model.names import CONTROL_FOLDER
from kbfs.model.nodes import Node
from kbfs.run import NOTHING, LiveRun, RunStatus
from kbfs.store.source import InMemory, Source

README = b"""\
Each folder beside .kbfs is a copy of a knowledge base. Use ordinary file tools on it.
People and other agents edit the same documents while you work; you see that %s.
A file is saved within a second after you close it, and every version is kept.
A save that would undo someone else's change is refused, and the file gets their text.
No error tells you of that: run `kbfs status .`, read the file again, then repeat your edit.
.kbfs/status says what was refused and what they changed; .kbfs/conflicts/ keeps your refused text.
Your deletions and renames show for others when your turn ends.
Deleting every document of a base waits for its owner to confirm it.
To empty a base on purpose, write its name to .kbfs/empty; its owner can restore the documents.
Leave the other files in .kbfs alone.
"""
_MARK = b"kbfs keeps a copy in this folder, and replaces whatever else it finds here.\n"
_CONFLICTS = "conflicts"
_EMPTY = "empty"


class CopyControl:
    """Writes the files of `.kbfs/`, and reads what the agent asks there."""

    def __init__(self, disk: Disk, run: LiveRun, *, live: bool) -> None:
        self._readme = README % (b"within a second" if live else b"in your next turn")
        self._disk = disk
        self._run = run
        self._written: set[int] = set()  # conflicts
        self._status = NOTHING

    def start(self) -> None:
        found = disks.look(self._disk.root, CONTROL_FOLDER)
        if found and (not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid()):
            raise KbfsError(
                f"{self._disk.path} is another user's copy; run kbfs as that user, or give an "
                "empty folder."
            )
        for name in (marker.RUN, "README", "status", _CONFLICTS, _EMPTY) if found else ():
            self._disk.remove((CONTROL_FOLDER, name))
        self.repair()
        with self._disk.folder([CONTROL_FOLDER]) as control:
            readme = os.open("README", os.O_RDONLY, dir_fd=control)
            writers.has_writer(readme, seen_open=True)  # to learn whether leases work here
            os.close(readme)

    def repair(self) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(CONTROL_FOLDER, 0o755, dir_fd=self._disk.root)
        with self._disk.folder([CONTROL_FOLDER]) as control:
            present = os.listdir(control)
            files = {
                marker.MARK: _MARK,
                marker.RUN: f"{self._run.id}\n".encode(),
                "README": self._readme,
                "status": self._status.encode(),
                _EMPTY: b"",
            }
            for name in (name for name in files if name not in present):
                with open(os.open(name, disks.NEW, 0o644, dir_fd=control), "wb") as file:
                    file.write(files[name])
                    if name == _EMPTY:
                        self._disk.set_attributes(file.fileno(), None, None)
            for name, mode in ((disks.WORK, 0o700), (_CONFLICTS, 0o755)):
                if name not in present:
                    os.mkdir(name, mode, dir_fd=control)
            if _CONFLICTS not in present:
                self._written.clear()

    def end(self) -> None:
        with contextlib.suppress(OSError):
            self._disk.remove((CONTROL_FOLDER, marker.RUN))

    def asked_to_empty(self) -> str | None:
        """Returns the name that the agent has written to `.kbfs/empty`, and clears that file."""
        with self._disk.folder([CONTROL_FOLDER]) as control:
            found = disks.look(control, _EMPTY)
            if not found or not stat.S_ISREG(found.st_mode) or not found.st_size:
                return None
            flags = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(_EMPTY, flags, dir_fd=control), "r+b") as file:
                text = file.read(1024)
                file.truncate(0)
        return text.decode(errors="replace").removeprefix("\ufeff").strip()

    async def show(self, status: RunStatus) -> None:
        for conflict in status.conflicts:
            if conflict.id in self._written:
                continue
            if conflict.refused:
                refused = self._run.workspace_of(conflict).contents.source(conflict.refused)
                await self._put(f"{conflict.id}.refused", refused, _CONFLICTS)
            diff = await self._run.explained(conflict)
            await self._put(f"{conflict.id}.diff", InMemory(diff.encode()), _CONFLICTS)
            self._written.add(conflict.id)
        if (text := status.text() or NOTHING) != self._status:
            await self._put("status", InMemory(text.encode()))
            self._status = text

    async def _put(self, name: str, source: Source, *below: str) -> None:
        temp = await self._disk.make_temp(
            Node("", None, name, "document", mtime=time.time_ns()), source
        )
        folder = (CONTROL_FOLDER, *below)
        with self._disk.work() as work, self._disk.folder(folder) as target:
            os.rename(temp, name, src_dir_fd=work, dst_dir_fd=target)
