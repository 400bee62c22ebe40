"""Where a mount keeps the bytes of its scratch: a private folder in `$TMPDIR`.

That folder has only plain files, named by numbers. No name, mode or symlink of the agent's reaches
the disk, so a daemon with more rights than the agent cannot be led anywhere.

The daemon holds a lock on the folder. One that is not locked was left by a daemon that was killed.
"""

import contextlib
import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator

from kbfs.model.errors import Errno

_PREFIX = "kbfs-scratch-"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextlib.contextmanager
def disk_errors() -> Iterator[None]:
    """Hands an error of the local disk, such as ENOSPC, to the program that met it."""
    try:
        yield
    except OSError as error:
        raise Errno(error.errno or errno.EIO) from None


class LocalDisk:
    """Numbered files, in a folder that is made when the first is needed."""

    def __init__(self) -> None:
        self._path = ""
        self._folder: int | None = None

    def open(self, number: int) -> int:
        """Opens a file for reading and writing, and creates it if need be."""
        with disk_errors():
            while self._folder is None:
                self._make_folder()
            return os.open(str(number), os.O_RDWR | os.O_CREAT, 0o600, dir_fd=self._folder)

    def remove(self, number: int) -> None:
        if self._folder is not None:
            with contextlib.suppress(OSError):
                os.unlink(str(number), dir_fd=self._folder)

    def close(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._path, ignore_errors=True)
            os.close(self._folder)
            self._folder = None

    def _make_folder(self) -> None:
        """It comes to nothing if another daemon sweeps the folder away before it is locked."""
        self._path = tempfile.mkdtemp(prefix=_PREFIX)
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as on_failure:
            folder = os.open(self._path, _FOLDER)
            on_failure.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
            os.stat(self._path)
            on_failure.pop_all()
            self._folder = folder


def sweep() -> None:
    """Deletes the folders that this user's killed daemons have left."""
    with contextlib.suppress(OSError), os.scandir(tempfile.gettempdir()) as entries:
        for path in [entry.path for entry in entries if entry.name.startswith(_PREFIX)]:
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                stack.callback(os.close, folder := os.open(path, _FOLDER))
                if os.fstat(folder).st_uid == os.geteuid():
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove_if_ours(path, folder)


def _remove_if_ours(path: str, folder: int) -> None:
    """A folder that merely has such a name has other files than numbered ones, and stays."""
    if all(name.isdigit() for name in os.listdir(folder)):
        shutil.rmtree(path)
