"""Finds the run at a folder, be it a mount or a copy."""

from pathlib import Path

from kbfs.frontends.copy import marker
from kbfs.frontends.fuse import mounts

Served = mounts.KernelMount | marker.Copy


def at(folder: Path) -> Served | None:
    return mounts.mounted_at(folder) or marker.copy_at(folder, patient=True)


def around(folder: Path) -> Served | None:
    return mounts.mount_around(folder) or marker.copy_around(folder)
