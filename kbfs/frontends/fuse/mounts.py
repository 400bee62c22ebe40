"""The kernel's side of a mount: what is mounted where."""

import errno
import os
import re
from pathlib import Path
from typing import NamedTuple

from kbfs.model.errors import KbfsError

SOURCE_PREFIX = "kbfs:"
_MNT_DETACH = 2


class KernelMount(NamedTuple):
    """A kbfs mount as the kernel lists it."""

    path: Path
    run: str

    def is_dead(self) -> bool:
        try:
            os.statvfs(self.path)  # never answered from the kernel's cache
        except OSError as error:
            return error.errno in (errno.ENOTCONN, errno.ECONNABORTED)
        return False

    def detach(self) -> None:
        # Every command in a run loads this module, and only a dead mount needs these.
        import ctypes
        import shutil
        import subprocess

        if ctypes.CDLL(None).umount2(os.fsencode(self.path), _MNT_DETACH) == 0:
            return
        helper = shutil.which("fusermount3")
        if not helper or subprocess.run([helper, "-quz", self.path], check=False).returncode:
            raise KbfsError(f"{self.path} cannot be unmounted by this user; try as root.")


def all_mounts() -> list[KernelMount]:
    def unescape(field: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), field))

    found = []
    for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n"):
        before, _, after = line.partition(b" - ")
        if after.startswith(b"fuse.kbfs " + SOURCE_PREFIX.encode()):
            run = unescape(after.split(b" ")[1]).removeprefix(SOURCE_PREFIX)
            found.append(KernelMount(Path(unescape(before.split(b" ")[4])), run))
    return found


def mounted_at(folder: Path) -> KernelMount | None:
    path = Path(os.path.realpath(folder))
    return next((mount for mount in reversed(all_mounts()) if mount.path == path), None)


def mount_around(folder: Path) -> KernelMount | None:
    path = Path(os.path.realpath(folder))
    return next((m for m in reversed(all_mounts()) if path.is_relative_to(m.path)), None)
