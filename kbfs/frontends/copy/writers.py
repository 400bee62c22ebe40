"""Tells whether any process has a file open for writing."""

import contextlib
import ctypes
import errno
import fcntl
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

_LEASING: set[int] = set()  # the devices that have granted a lease
_LIBC = ctypes.CDLL(None)


def has_writer(file: int, seen_open: bool | None) -> bool | None:
    """Whether a process has the file open for writing, or None if nothing can tell. It asks for a
    lease, and failing that goes by /proc and by what the watcher believes, `seen_open`."""
    found = os.fstat(file)
    with _as_owner_of(found):
        try:
            # The kernel refuses a read lease while any process has the file open for writing.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            # NFS refuses with the same error whenever it holds no delegation.
            if error.errno == errno.EAGAIN and found.st_dev in _LEASING:
                return True
            if seen_open or _has_visible_writer(found):
                return True
            # Whoever may not lease a user's file may not see that user's processes either.
            return seen_open if error.errno == errno.EACCES else False
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    _LEASING.add(found.st_dev)
    return False


@contextlib.contextmanager
def _as_owner_of(found: os.stat_result) -> Iterator[None]:
    """Takes the file owner's ids for this thread's access to files, as far as that is allowed. Root
    needs CAP_LEASE to lease another user's file, and CAP_SYS_PTRACE to see what that user has open,
    and containers have neither by default. The file's owner needs no right for either."""
    if found.st_uid == os.geteuid():
        yield
        return
    group, user = _LIBC.setfsgid(found.st_gid), _LIBC.setfsuid(found.st_uid)
    try:
        yield
    finally:
        _LIBC.setfsuid(user)
        _LIBC.setfsgid(group)


def _has_visible_writer(found: os.stat_result) -> bool:
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(link), found) and _is_for_writing(link):
                return True
    return False


def _is_for_writing(link: str) -> bool:
    """Reads a descriptor's flags. The link's mode would do on Linux, but gVisor gives all 0777."""
    facts = Path(link.replace("/fd/", "/fdinfo/")).read_bytes()
    flags = re.search(rb"^flags:\s*([0-7]+)$", facts, re.MULTILINE)
    return flags is not None and int(flags[1], 8) & os.O_ACCMODE != os.O_RDONLY
