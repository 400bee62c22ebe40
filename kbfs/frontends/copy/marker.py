"""What marks a folder as a copy of kbfs's own, and tells whether a run holds it."""

import contextlib
import errno
import fcntl
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from kbfs.model.errors import KbfsError
from kbfs.model.reserved import CONTROL_FOLDER

MARK = "copy"  # stays between runs
RUN = "run"  # names the run, until it ends
_PATIENCE = 0.5  # whoever asks whether a run is live takes the lock for a moment
_REPAIR_TIME = 2.0  # a run puts back a control folder that was deleted


class Copy(NamedTuple):
    """A folder that a run is using as its copy."""

    path: Path
    run: str

    def is_dead(self) -> bool:
        return not _is_held(self.path)

    def detach(self) -> None:
        with contextlib.suppress(OSError):
            (self.path / CONTROL_FOLDER / RUN).unlink()


def copy_at(folder: Path, *, patient: bool = False) -> Copy | None:
    path, deadline = Path(os.path.realpath(folder)), time.monotonic() + _REPAIR_TIME
    while not (run := _run_in(path)):
        if not patient or time.monotonic() > deadline or not _is_held(path):
            return None
        time.sleep(0.02)
    return Copy(path, run)


def copy_around(folder: Path) -> Copy | None:
    """Finds the copy that contains a folder. The outermost wins, as a document may mimic a
    marker."""
    path = Path(os.path.realpath(folder))
    return next(filter(None, map(copy_at, [*reversed(path.parents), path])), None)


def is_copy(folder: Path) -> bool:
    return os.path.isfile(folder / CONTROL_FOLDER / MARK)


def claim(folder: Path) -> int:
    """Locks a folder for a run, and returns the descriptor that holds the lock until it is
    closed."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        raise KbfsError(f"{folder} does not exist; create it with `mkdir`.") from None
    except OSError as error:
        raise unusable(folder, error) from None
    try:
        deadline = time.monotonic() + _PATIENCE
        while not _lock(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise held(folder)
            time.sleep(0.01)
        if set(os.listdir(descriptor)) - {"lost+found"} and not is_copy(folder):
            raise KbfsError(
                f"{folder} has files, and is no copy that kbfs made; give an empty folder."
            )
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def held(folder: Path) -> KbfsError:
    return KbfsError(f"Another run holds {folder}; end that one with `kbfs unmount` first.")


def unusable(folder: Path, error: OSError) -> KbfsError:
    reason = f"{error.strerror or error}"
    if isinstance(error.filename, str) and error.filename != str(folder):
        reason += f' at "{error.filename}"'
    return KbfsError(f"{folder} cannot be used ({reason}); mend that, or give another folder.")


def _run_in(path: Path) -> str | None:
    try:
        flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
        with open(os.open(path / CONTROL_FOLDER / RUN, flags), "rb") as file:
            # Another user's mark, say in /tmp, must not capture this user's commands.
            is_trusted = os.geteuid() == 0 or os.fstat(file.fileno()).st_uid in (0, os.geteuid())
            match = re.fullmatch(rb"([0-9a-f]{16})\n", file.read(64) or b"")
    except OSError:
        return None
    return match[1].decode() if match and is_trusted else None


def _is_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return False
    try:
        return not _lock(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def _lock(descriptor: int, kind: int) -> bool:
    """Tries to lock a folder. Where a folder cannot be locked, the ledger's own lock keeps a second
    run out."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno != errno.EWOULDBLOCK
    return True
