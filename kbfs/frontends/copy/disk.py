"""The files of a copy. The agent can put a symlink anywhere, and this process may have more rights
than it has: so every path is walked name by name, and no symlink is followed."""

import contextlib
import ctypes
import errno
import itertools
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

import trio

from kbfs.model.names import CONTROL_FOLDER
from kbfs.model.nodes import MODE_BITS, Node
from kbfs.store.source import Source, blocks

WORK = "work"
KEPT = "kept"
ASIDE = "aside-"  # in the work folder: the agent's file, which may have bytes that nothing else has

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_RENAME_EXCHANGE = 2
_COARSEST_CLOCK = 2_500_000_000  # FAT counts in steps of two seconds


@contextlib.contextmanager
def opened(folder: int, name: str) -> Iterator[int]:
    descriptor = os.open(name, _FOLDER, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def writable(folder: int) -> Iterator[int]:
    """Makes a folder writable for a moment, even if the agent has made it read-only."""
    mode = stat.S_IMODE(os.fstat(folder).st_mode)
    if mode & stat.S_IWUSR:
        yield folder
        return
    os.chmod(folder, mode | stat.S_IWUSR)
    try:
        yield folder
    finally:
        os.chmod(folder, mode)


def look(folder: int, name: str) -> os.stat_result | None:
    """Gives the status of a name, or None if it is free. Only ENOENT counts as absence."""
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


class Disk:
    """Makes, replaces and removes the files of a copy's folder."""

    def __init__(self, path: Path, root: int, run: str, uid: int, gid: int) -> None:
        self.path = path
        self.root = root
        self.owner = uid, gid
        self.kept: list[str] = []  # where things were moved that could be stored nowhere
        self._is_for_another = self.owner != (os.geteuid(), os.getegid())
        self._run = run
        self._numbers = itertools.count()
        self._now = 0

    @contextlib.contextmanager
    def folder(self, names: Sequence[str]) -> Iterator[int]:
        """Opens a folder by its path. A first name of "" stands for the work folder, where files
        are prepared and set aside."""
        if names and not names[0]:
            names = (CONTROL_FOLDER, WORK, *names[1:])
        descriptor = os.dup(self.root)
        try:
            for name in names:
                above, descriptor = descriptor, os.open(name, _FOLDER, dir_fd=descriptor)
                os.close(above)
            yield descriptor
        finally:
            os.close(descriptor)

    def work(self) -> contextlib.AbstractContextManager[int]:
        return self.folder([""])

    def look(self, names: Sequence[str]) -> os.stat_result | None:
        try:
            with self.folder(names[:-1]) as folder:
                return look(folder, names[-1])
        except (FileNotFoundError, NotADirectoryError):
            return None

    def files_at(self, names: Sequence[str]) -> list[os.stat_result]:
        """Returns the status of a path and of every file below it, as far as they can be listed."""
        found = []
        with contextlib.suppress(OSError), self.folder(names[:-1]) as above:
            found.append(os.lstat(names[-1], dir_fd=above))
            if stat.S_ISDIR(found[0].st_mode):
                for _, _, files, folder in os.fwalk(names[-1], dir_fd=above):
                    found += filter(None, (look(folder, name) for name in files))
        return found

    async def wait_for_clock(self, changed: int) -> None:
        """Waits until the filesystem's clock has passed a file's change time. Before that, another
        write could leave the file's stamp as it is."""
        while changed >= self._now:
            with self.work() as work:
                os.utime(work)
                self._now = os.fstat(work).st_ctime_ns
            if not 0 <= changed - self._now < _COARSEST_CLOCK:
                return
            await trio.sleep(0.002)

    # Making things

    def make_folder(self, folder: int, name: str, mode: int) -> os.stat_result:
        os.mkdir(name, 0o700, dir_fd=folder)
        with opened(folder, name) as made:
            self.set_attributes(made, mode, None)
            return os.fstat(made)

    def make(self, folder: int, name: str, node: Node, data: bytes) -> os.stat_result:
        """Creates a symlink, or a small file with these bytes."""
        if node.kind == "symlink":
            os.symlink(data, name, dir_fd=folder)
            if self._is_for_another:
                os.chown(name, *self.owner, dir_fd=folder, follow_symlinks=False)
            return os.lstat(name, dir_fd=folder)
        file = os.open(name, NEW, node.mode, dir_fd=folder)
        try:
            write_all(file, data)
            self.set_attributes(file, None, node.mtime)
            return os.fstat(file)
        finally:
            os.close(file)

    async def make_temp(self, node: Node, source: Source) -> str:
        """Writes a node's file under a temporary name in the work folder, and returns that name."""
        name = f"new-{next(self._numbers)}"
        with self.work() as work:
            if node.kind == "symlink":
                self.make(work, name, node, await source.read(0, source.size))
                return name
            file = os.open(name, NEW, node.mode, dir_fd=work)
            try:
                async for block in blocks(source):
                    write_all(file, block)
                self.set_attributes(file, None, node.mtime)
            finally:
                os.close(file)
        return name

    def adjust(self, folder: int, node: Node) -> os.stat_result:
        """Gives what is there the node's mode and the run's owner, and a file its time too."""
        descriptor = os.open(node.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        try:
            found, path = os.fstat(descriptor), f"/proc/self/fd/{descriptor}"
            if stat.S_ISLNK(found.st_mode):
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            if found.st_uid != self.owner[0] or (
                self._is_for_another and found.st_gid != self.owner[1]
            ):
                os.chown(path, *self.owner)
            if found.st_mode & MODE_BITS != node.mode:
                os.chmod(path, node.mode)
            if not node.is_folder and found.st_mtime_ns != node.mtime:
                os.utime(path, ns=(node.mtime, node.mtime))
            return os.fstat(descriptor)
        finally:
            os.close(descriptor)

    def unlock(self, folder: int, name: str, found: os.stat_result) -> None:
        """Gives the owner every right to a folder."""
        if ~found.st_mode & stat.S_IRWXU:
            mode = found.st_mode & MODE_BITS | stat.S_IRWXU
            self.adjust(folder, Node("", None, name, "folder", mode=mode))

    def set_attributes(self, descriptor: int, mode: int | None, mtime: int | None) -> None:
        if self._is_for_another:
            os.chown(descriptor, *self.owner)
        if mode is not None:
            os.chmod(descriptor, mode)
        if mtime is not None:
            os.utime(descriptor, ns=(mtime, mtime))

    # Taking things away

    def replace(
        self, folder: int, name: str, temp: str | None, *, if_there: bool = False
    ) -> str | None:
        """Puts a temporary file, or nothing, at a name. What was there is left in the work folder,
        under the name returned: the agent may have written to it just now. With `if_there`, a name
        that is free stays so."""
        aside = f"{ASIDE}{next(self._numbers)}"
        with self.work() as work:
            if temp:
                os.rename(temp, aside, src_dir_fd=work, dst_dir_fd=work)
                if _exchange(work, aside, folder, name):
                    return aside
                os.rename(aside, temp, src_dir_fd=work, dst_dir_fd=work)
            try:
                os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=work)
            except FileNotFoundError:
                aside = ""
        if temp and (aside or not if_there):
            self.place(temp, folder, name)
        elif temp:
            self.remove(("", temp))
        return aside or None

    def place(self, temp: str, folder: int, name: str) -> bool:
        """Puts a temporary file at a name if that is free, and otherwise drops it."""
        with self.work() as work:
            try:
                os.link(temp, name, src_dir_fd=work, dst_dir_fd=folder, follow_symlinks=False)
            except OSError as error:
                # Some filesystems have no hard links.
                if error.errno != errno.EEXIST and look(folder, name) is None:
                    os.rename(temp, name, src_dir_fd=work, dst_dir_fd=folder)
                    return True
                os.unlink(temp, dir_fd=work)
                return False
            os.unlink(temp, dir_fd=work)
            return True

    def keep(self, names: Sequence[str]) -> None:
        """Moves a file or folder into `.kbfs/kept/`, where a person can find it."""
        target = (CONTROL_FOLDER, KEPT, self._run, *filter(None, names))
        for depth in range(1, len(target) - 1):
            with self.folder(target[:depth]) as above, contextlib.suppress(FileExistsError):
                os.mkdir(target[depth], 0o700, dir_fd=above)
        with self.folder(names[:-1]) as old, self.folder(target[:-1]) as new:
            found = os.lstat(names[-1], dir_fd=old)
            if stat.S_ISDIR(found.st_mode):  # moving a folder writes to it
                self.unlock(old, names[-1], found)
            os.rename(names[-1], names[-1], src_dir_fd=old, dst_dir_fd=new)
        self.kept.append("/".join(target))

    def remove(self, names: Sequence[str]) -> None:
        with self.folder(names[:-1]) as folder:
            if (found := look(folder, names[-1])) and stat.S_ISDIR(found.st_mode):
                shutil.rmtree(names[-1], dir_fd=folder)
            elif found:
                os.unlink(names[-1], dir_fd=folder)

    def clear_work(self) -> None:
        with self.work() as work:
            for name in os.listdir(work):
                (self.keep if name.startswith(ASIDE) else self.remove)(("", name))


def write_all(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]


def _exchange(folder: int, name: str, other_folder: int, other_name: str) -> bool:
    """Swaps two names at once, so that a reader never finds one free. Not every system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    names = os.fsencode(name), os.fsencode(other_name)
    return bool(rename and rename(folder, names[0], other_folder, names[1], _RENAME_EXCHANGE) == 0)
