"""A run driven by paths, the way the kernel would drive it."""

import errno
import os

from hypothesis import strategies as st

from kbfs.frontends.posix.base import MountedBase
from kbfs.frontends.posix.items import Folder
from kbfs.model.errors import Errno, Superseded
from kbfs.run import LiveRun
from tests.support import call

# Few names, so that operations meet. "d" and "e" start as folders, but nothing keeps them so.
PATHS = st.sampled_from(
    ["a", "a", "a", "b", "b", "a~", "t", "d", "d", "e", "d/a", "d/a", "d/b", "d/e", "e/a", "d/e/a"]
)
START = ("a", "b", "d/a", "d/b", "e/a")
FLAGS = {
    "replace": os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    "append": os.O_WRONLY | os.O_CREAT | os.O_APPEND,
    "update": os.O_RDWR,
    "exclusive": os.O_WRONLY | os.O_CREAT | os.O_EXCL,
}


class Opened:
    def __init__(self, base, handle):
        self.base, self.handle, self.offset = base, handle, 0

    def write(self, data):
        offset = self.handle.file.size if self.handle.append else self.offset
        call(self.base.write, self.handle, offset, data)
        self.offset = offset + len(data)

    def read(self):
        data = call(self.base.read, self.handle.file, 0, 1 << 20)
        self.offset, self.handle.has_read = len(data), True
        return data

    def flush(self):
        call(self.base.flush, self.handle)

    def close(self):
        try:
            self.flush()
        finally:
            call(self.base.release, self.handle)


class Driver:
    def __init__(self, store, agent, base="kb", **options):
        self.run = store.do(LiveRun.start, agent, **options)
        self.base = MountedBase(self.run.bases[base], lambda file: None)

    def item(self, path):
        item = self.base.root
        for name in path.split("/") if path else ():
            if not isinstance(item, Folder):
                raise Errno(errno.ENOTDIR)
            item = call(self.base.lookup, item, name)
        return item

    def find(self, path):
        try:
            return self.item(path)
        except Errno:
            return None

    def place(self, path):
        above, _, name = path.rpartition("/")
        folder = self.item(above)
        if not isinstance(folder, Folder):
            raise Errno(errno.ENOTDIR)
        return folder, name

    def open(self, path, flags=os.O_RDONLY):
        try:
            return self._open(path, flags, may_redirect=True)
        except Superseded:
            return self._open(path, flags, may_redirect=False)

    def _open(self, path, flags, may_redirect):
        folder, name = self.place(path)
        if flags & os.O_CREAT and (flags & os.O_EXCL or self.find(path) is None):
            return Opened(self.base, call(self.base.create, folder, name, 0o644, flags))
        item = self.item(path)
        if isinstance(item, Folder):
            raise Errno(errno.EISDIR)
        handle = call(self.base.open, item, flags, may_redirect=may_redirect)
        return Opened(self.base, handle)

    def read(self, path):
        opened = self.open(path)
        try:
            return opened.read()
        finally:
            opened.close()

    def write(self, path, data, how="replace"):
        opened = self.open(path, FLAGS[how])
        try:
            opened.write(data)
        finally:
            opened.close()

    def mkdir(self, path):
        call(self.base.mkdir, *self.place(path), 0o755)

    def unlink(self, path):
        call(self.base.remove, *self.place(path), is_folder=False)

    def rmdir(self, path):
        call(self.base.remove, *self.place(path), is_folder=True)

    def rename(self, old, new):
        call(self.base.rename, *self.place(old), *self.place(new))

    def names(self, path=""):
        return call(self.base.names, self.item(path))

    def tree(self, path=""):
        found = {}
        for name in self.names(path):
            below = f"{path}/{name}".lstrip("/")
            if isinstance(self.item(below), Folder):
                found |= {below: None} | self.tree(below)
            else:
                found[below] = self.read(below)
        return found

    def follow(self):
        call(self.run.follow)

    def finish(self):
        call(self.base.close)
        return call(self.run.finish)
